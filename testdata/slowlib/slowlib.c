/* The real libstepwatt.so, as if it came from a slow file system. */
#include <dlfcn.h>
#include <unistd.h>

#include "../../cgo/forwarder.h"

static void (*forward)(const struct stepwatt_request *, struct stepwatt_answer *);

void stepwatt_forward_1(const struct stepwatt_request *request, struct stepwatt_answer *answer)
{
	if (!forward) {
		sleep(3);
		forward = dlsym(dlopen("/opt/lab/plugins/libstepwatt.so", RTLD_NOW), STEPWATT_FORWARD);
	}
	forward(request, answer);
}
