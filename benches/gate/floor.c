/* floor LIBRARY
 *
 * The least that a gate could ask of NVML, one call after another: each GPU's identity, links, row
 * remaps and recovery action. It judges nothing and saves nothing. It is C so that no language's
 * start-up is part of the floor.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

enum { LINKS = 18, RECOVERY_ACTION_FIELD = 230 };
typedef void *device;

struct field {
    unsigned id, scope;
    long long timestamp, latency;
    unsigned type, status;
    unsigned long long value;
};

static void *library;

static void *find(const char *name)
{
    void *function = dlsym(library, name);
    if (!function) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
    return function;
}

int main(int argc, char **argv)
{
    if (argc != 2 || !(library = dlopen(argv[1], RTLD_LAZY)))
        return 2;
    int (*init)(void) = find("nvmlInit_v2");
    int (*count_gpus)(unsigned *) = find("nvmlDeviceGetCount_v2");
    int (*open_gpu)(unsigned, device *) = find("nvmlDeviceGetHandleByIndex_v2");
    int (*read_uuid)(device, char *, unsigned) = find("nvmlDeviceGetUUID");
    int (*read_address)(device, void *) = find("nvmlDeviceGetPciInfo_v3");
    int (*read_link)(device, unsigned, unsigned *) = find("nvmlDeviceGetNvLinkState");
    int (*read_remaps)(device, unsigned *, unsigned *, unsigned *, unsigned *) = find("nvmlDeviceGetRemappedRows");
    int (*read_fields)(device, int, struct field *) = find("nvmlDeviceGetFieldValues");
    int (*shut_down)(void) = find("nvmlShutdown");

    unsigned gpus = 0;
    int errors = init();
    errors |= count_gpus(&gpus);
    for (unsigned index = 0; index < gpus; index++) {
        device gpu;
        char uuid[96];
        unsigned address[32], is_up, corrected, uncorrectable, pending, failed;
        struct field action = {.id = RECOVERY_ACTION_FIELD};

        if (open_gpu(index, &gpu))
            return 1;
        errors |= read_uuid(gpu, uuid, sizeof uuid);
        errors |= read_address(gpu, address);
        for (unsigned link = 0; link < LINKS; link++)
            errors |= read_link(gpu, link, &is_up);
        errors |= read_remaps(gpu, &corrected, &uncorrectable, &pending, &failed);
        errors |= read_fields(gpu, 1, &action);
    }
    errors |= shut_down();
    return errors || gpus == 0;
}
