/* Stands in for slurmstepd: host PLUGIN [PLUGIN-ARGUMENT...]
 *
 * Loads the plugin and prints its identity. If given arguments, it then runs a one-task step of
 * job 42. It is C because Slurm's functions are variadic, and it declares them itself so that it
 * builds with no Slurm installed. With -DAPI=N it claims that version of Slurm's API.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

enum { JOB_ID = 2, LOCAL_TASK_COUNT = 6, REMOTE_CONTEXT = 2, ERROR = 3000 };
typedef int hook(void *spank, int argc, char **argv);

#ifdef API
long slurm_api_version(void) { return (long)API << 16; }
#endif

int spank_context(void) { return REMOTE_CONTEXT; }
int spank_option_register(void *spank, void *option) { return 0; }
int spank_getenv(void *spank, const char *name, char *value, int size) { return ERROR; }
int spank_job_control_setenv(void *spank, const char *name, const char *value, int overwrite) { return ERROR; }

int spank_get_item(void *spank, int item, ...)
{
    va_list rest;
    va_start(rest, item);
    *va_arg(rest, unsigned *) = item == JOB_ID ? 42 : item == LOCAL_TASK_COUNT ? 1 : 0;
    va_end(rest);
    return 0;
}

#define LOGGER(name, stream)                 \
    void name(const char *format, ...)       \
    {                                        \
        va_list rest;                        \
        va_start(rest, format);              \
        vfprintf(stream, format, rest);      \
        va_end(rest);                        \
        fputc('\n', stream);                 \
    }
LOGGER(slurm_spank_log, stdout)
LOGGER(slurm_error, stderr)
LOGGER(slurm_info, stderr)

/* What slurmstepd's children inherit unless someone takes care. */
static void clutter_process(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    signal(SIGHUP, SIG_IGN);
    fcntl(1, F_DUPFD, 9);
    umask(0);
}

int main(int argc, char **argv)
{
    const char *hooks[] = {"slurm_spank_init", "slurm_spank_init_post_opt", "slurm_spank_user_init",
                           "slurm_spank_task_init", "slurm_spank_task_exit", NULL};
    void *plugin = dlopen(argv[1], RTLD_LAZY);
    if (!plugin) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    unsigned version = *(unsigned *)dlsym(plugin, "plugin_version");
    printf("%s/%s %u.%02u\n", (char *)dlsym(plugin, "plugin_type"), (char *)dlsym(plugin, "plugin_name"),
           version >> 16, version >> 8 & 0xff);

    clutter_process();
    for (const char **name = hooks; argc > 2 && *name; name++)
        if (((hook *)dlsym(plugin, *name))(NULL, argc - 2, argv + 2) != 0)
            return 1;
    return dlclose(plugin);
}
