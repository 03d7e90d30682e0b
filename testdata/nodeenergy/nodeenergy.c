/* Prints a node's joules and watts as slurm_get_node_energy gives them. No Slurm command does. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>

#include <slurm/slurm.h>

int main(int argc, char **argv)
{
	acct_gather_energy_t *energy;
	uint16_t sensors;

	if (argc != 2)
		errx(2, "usage: nodeenergy NODE");
	slurm_init(NULL);
	if (slurm_get_node_energy(argv[1], 0, 0, &sensors, &energy) != 0 || sensors != 1)
		err(1, "slurm_get_node_energy");
	printf("%" PRIu64 " %" PRIu32 "\n", energy->consumed_energy, energy->current_watts);
	return 0;
}
