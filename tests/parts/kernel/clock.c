/* Takes the readings of clock.h at every tick, and whenever the time is set. It is appended to the file that owns the vDSO's page. */
#include <linux/math64.h>
#include <linux/pvclock_gtod.h>
#include <linux/timekeeper_internal.h>
#include <os.h>

#include "clock.h"

/* More than this between two looks at the counter means that the process was put aside meanwhile. */
#define UNDISTURBED_CYCLES 5000

static int take_reading(struct notifier_block *block, unsigned long was_set, void *data)
{
	static u64 first_cycles, first_ns;
	volatile struct reading *reading = reading_in((unsigned long)page_address(um_vdso));
	struct timekeeper *keeper = data;
	struct tk_read_base *base = &keeper->tkr_mono;
	u64 cycles = cycles_now();
	u64 ticks = (base->clock->read(base->clock) - base->cycle_last) & base->mask;
	u64 host_ns = os_nsecs();

	reading->version++;
	reading->real_offset_ns = keeper->offs_real;
	if (cycles_now() - cycles > UNDISTURBED_CYCLES)
		return NOTIFY_OK;

	reading->cycles = cycles;
	reading->monotonic_ns = base->base + ((ticks * base->mult + base->xtime_nsec) >> base->shift);
	if (!first_cycles) {
		first_cycles = cycles;
		first_ns = host_ns;
	} else if (host_ns - first_ns > NSEC_PER_SEC) {
		reading->ns_per_cycle = mul_u64_u64_div_u64(host_ns - first_ns, 1ULL << 32, cycles - first_cycles);
	}
	return NOTIFY_OK;
}

static int __init start_readings(void)
{
	static struct notifier_block block = { .notifier_call = take_reading };

	memset((void *)reading_in((unsigned long)page_address(um_vdso)), 0, sizeof(struct reading));
	return pvclock_gtod_register_notifier(&block);
}
late_initcall(start_readings);
