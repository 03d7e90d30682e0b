/* The gate. Tasks wait at it after fork, where no Go may run. */
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "front.h"

#define LIMIT_NS INT64_C(2000000000)
#define PARENT_CHECK_NS 100000000

static struct stepwatt_gate *gate;
static int64_t deadline;

struct stepwatt_gate *gate_create(void)
{
	void *page = mmap(NULL, sizeof(*gate), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	deadline = since_boot() + LIMIT_NS;
	return gate = page == MAP_FAILED ? NULL : page;
}

/* Safe in a signal handler. */
void gate_open(void)
{
	if (!gate)
		return;
	__atomic_store_n(&gate->open, 1, __ATOMIC_RELEASE);
	syscall(SYS_futex, &gate->open, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static bool closed(void)
{
	return gate && !__atomic_load_n(&gate->open, __ATOMIC_ACQUIRE) && since_boot() < deadline;
}

void gate_wait(void)
{
	const struct timespec tick = { .tv_nsec = PARENT_CHECK_NS };
	const struct sigaction fatal = { .sa_handler = SIG_DFL };
	struct sigaction on_term, on_int;
	sigset_t cancelling, mask;
	pid_t parent = getppid();

	if (!closed())
		return;

	/* The task may still have slurmstepd's handlers, which would swallow scancel's signals. */
	sigemptyset(&cancelling);
	sigaddset(&cancelling, SIGTERM);
	sigaddset(&cancelling, SIGINT);
	sigaction(SIGTERM, &fatal, &on_term);
	sigaction(SIGINT, &fatal, &on_int);
	sigprocmask(SIG_UNBLOCK, &cancelling, &mask);

	while (closed()) {
		syscall(SYS_futex, &gate->open, FUTEX_WAIT, 0, &tick, NULL, 0);
		if (getppid() != parent)
			_exit(1); /* slurmstepd has died, and nothing would ever end the task */
	}

	sigprocmask(SIG_SETMASK, &mask, NULL);
	sigaction(SIGTERM, &on_term, NULL);
	sigaction(SIGINT, &on_int, NULL);
}
