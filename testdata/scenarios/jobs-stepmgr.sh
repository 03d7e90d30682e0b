# Job rows, the gate and the summary with a job's steps managed by its slurmstepd.
# only on: 24.11 26.05
conf SlurmctldParameters=enable_stepmgr
rows_gate_and_summary 'test "$SLURM_STEPMGR" = n1'
