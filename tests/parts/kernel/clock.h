/*
 * Lets a node's programs read the time without a system call, which costs this kernel 8 microseconds.
 * Go's runtime asks for it all the time. clock.c keeps a recent reading at the end of the vDSO's page,
 * and this adds the processor's cycles since then.
 */
#include <linux/time.h>

struct reading {
	u64 version; /* changes with each new reading */
	u64 cycles;
	u64 monotonic_ns;
	u64 real_offset_ns;
	u64 ns_per_cycle; /* times 2^32; zero until it is measured */
};

static inline volatile struct reading *reading_in(unsigned long page)
{
	return (void *)((page | 4095) + 1 - sizeof(struct reading));
}

static inline u64 cycles_now(void)
{
	u32 low, high;

	asm volatile("lfence; rdtsc" : "=a"(low), "=d"(high) : : "memory");
	return (u64)high << 32 | low;
}

/* Fails for another clock or an old reading, and the caller then asks the kernel. */
static inline bool read_clock(clockid_t clock, struct __kernel_timespec *time)
{
	volatile struct reading *last;
	unsigned long page;
	u64 version, since, ns;

	if (clock != CLOCK_MONOTONIC && clock != CLOCK_REALTIME)
		return false;
	asm("lea 0(%%rip), %0" : "=r"(page));
	last = reading_in(page);

	/* A node has one CPU, so the kernel's writes are never seen half done. It may interrupt this, though. */
	version = last->version;
	since = cycles_now() - last->cycles;
	ns = last->monotonic_ns + (since * last->ns_per_cycle >> 32);
	if (clock == CLOCK_REALTIME)
		ns += last->real_offset_ns;
	if (!last->ns_per_cycle || since >> 30 || version != last->version)
		return false;

	time->tv_sec = ns / NSEC_PER_SEC;
	time->tv_nsec = ns % NSEC_PER_SEC;
	return true;
}
