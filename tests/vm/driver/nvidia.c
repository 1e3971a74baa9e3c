// SPDX-License-Identifier: Apache-2.0 OR GPL-2.0
/*
 * Stands in for NVIDIA's driver in the test guest, since only the kernel can log as the kernel.
 * Under /sys/module/nvidia/parameters:
 *
 *   echo TEXT >say      logs one record, at the level of a real Xid
 *   echo COUNT >flood   logs that many records of filler
 *
 * It also owns the GPUs' device number, so that /dev/nvidia0 opens unless a cgroup forbids it.
 */
#include <linux/fs.h>
#include <linux/module.h>

#define NVIDIA_MAJOR 195

static int say(const char *text, const struct kernel_param *unused)
{
	pr_warn("%s", text);
	return 0;
}

static int flood(const char *text, const struct kernel_param *unused)
{
	unsigned int count, line;

	if (kstrtouint(text, 10, &count))
		return -EINVAL;
	for (line = 0; line < count; line++)
		pr_info("filler %0100u\n", line);
	return 0;
}

static const struct kernel_param_ops say_ops = { .set = say };
static const struct kernel_param_ops flood_ops = { .set = flood };
static const struct file_operations device = { .owner = THIS_MODULE };

static int __init load(void)
{
	return register_chrdev(NVIDIA_MAJOR, "nvidia", &device);
}

module_init(load);
module_param_cb(say, &say_ops, NULL, 0200);
module_param_cb(flood, &flood_ops, NULL, 0200);
MODULE_DESCRIPTION("Stand-in for NVIDIA's driver");
MODULE_VERSION("580.105.08");
MODULE_LICENSE("GPL");
