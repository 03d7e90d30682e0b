/* Stands in for a slurmstepd's process: it connects the socket that stepload hands it, and stays. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(void)
{
	const struct sockaddr_un sidecar = { AF_UNIX, "/run/stepwatt/plugin.sock" };

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (connect(STDIN_FILENO, (const struct sockaddr *)&sidecar, sizeof(sidecar)) != 0)
		return 1;
	close(STDIN_FILENO);
	close(STDOUT_FILENO); /* says that it is connected */
	return pause();
}
