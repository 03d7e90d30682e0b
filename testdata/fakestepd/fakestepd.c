/* Hosts the plugin as slurmstepd does, but holds still the moments that slurmstepd passes in an instant. */
#include <dlfcn.h>
#include <err.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <slurm/slurm.h>

typedef int energy_call(enum acct_energy_type, void *);

static energy_call *get_data, *set_data;

void slurm_info(const char *format, ...) { (void)format; }

static void read_energy(void)
{
	acct_gather_energy_t energy;

	get_data(ENERGY_DATA_NODE_ENERGY_UP, &energy);
	printf("%u W\n", energy.current_watts);
}

static void hear_children(void)
{
	struct signalfd_siginfo info;
	struct pollfd children = { .events = POLLIN };
	struct rlimit files;
	sigset_t mask;

	sigemptyset(&mask);
	sigaddset(&mask, SIGCHLD);
	sigprocmask(SIG_BLOCK, &mask, NULL);
	children.fd = signalfd(-1, &mask, 0);
	getrlimit(RLIMIT_NOFILE, &files);
	files.rlim_cur = 500;
	setrlimit(RLIMIT_NOFILE, &files);
	signal(SIGPIPE, SIG_IGN);

	set_data(ENERGY_DATA_STEP_PTR, NULL);
	getrlimit(RLIMIT_NOFILE, &files);
	if (files.rlim_cur != 500 || signal(SIGPIPE, SIG_IGN) != SIG_IGN)
		errx(1, "loading Go changed the file limit or SIGPIPE");
	for (int i = 0; i < 10; i++) {
		if (fork() == 0)
			_exit(0);
		usleep(50000); /* time for another thread to take the signal */
		if (poll(&children, 1, 5000) != 1 || read(children.fd, &info, sizeof(info)) < 0)
			errx(1, "missed the end of child %d", i);
	}
}

static void become(uid_t uid)
{
	if (seteuid(uid) != 0)
		err(1, "seteuid");
}

/* Reads as the user, on the first connection. Then, after a line of input, as root. */
static void change_uid(void)
{
	set_data(ENERGY_DATA_STEP_PTR, NULL);
	become(2001);
	read_energy();
	fflush(stdout);
	getchar();
	become(0);
	read_energy();
}

/* The plugin takes the step's id from argv[0]. */
int main(int argc, char **argv)
{
	void *plugin = dlopen("/run/lab/plugins/acct_gather_energy_stepwatt.so", RTLD_LAZY);

	if (argc != 2 || !plugin)
		errx(2, "usage: exec -a 'slurmstepd: [JOB.STEP]' fakestepd children|uid");
	get_data = (energy_call *)dlsym(plugin, "acct_gather_energy_p_get_data");
	set_data = (energy_call *)dlsym(plugin, "acct_gather_energy_p_set_data");
	if (strcmp(argv[1], "children") == 0)
		hear_children();
	else
		change_uid();
	return 0;
}
