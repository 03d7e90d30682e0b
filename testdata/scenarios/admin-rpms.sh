# The rpms' files and scriptlets, with Debian's rpm. It knows nothing of dpkg's packages, so dependencies are only listed.
# only under: systemd
rpm() { command rpm --dbpath /var/lib/rpm "$@"; }
install_packages() { rpm --upgrade --nodeps /opt/lab/packages/"$1"/*.rpm; }
four_gpus nvidia

say "installed"
install_packages 1.0
equal "$(systemctl is-enabled stepwatt) $(status .version)" 'enabled 1.0'
rpm --query --requires stepwatt-plugin | grep -x "slurm >= $SLURM_RELEASE"
cluster_up
stepwatt doctor

say "an upgrade under a step keeps its joules, and the site's settings"
configure '[factors]' 'pue = 1.2'
srun --gres=gpu:1 sh -c 'until [ -f enough ]; do gpusim burn 450 1.5; gpusim burn 150 1; done' &
eventually step_runs 1.0
install_packages 1.1
equal "$(systemctl is-enabled stepwatt) $(status .version)" 'enabled 1.1'
grep -x 'pue = 1.2' /etc/stepwatt/stepwatt.toml
touch enough
wait $!
for row in 1 1.0; do billed $row; done

say "rpm goes on after one package has refused, so each must"
packages=(stepwatt stepwatt-node stepwatt-plugin)
not rpm --erase --nodeps "${packages[@]}" 2>said
grep -E '/etc/slurm/slurm.conf:[0-9]+: AcctGatherEnergyType' said
rpm --query "${packages[@]}"
status .version
conf AcctGatherEnergyType=
: >/etc/slurm/plugstack.conf
restart_slurm
rpm --erase --nodeps "${packages[@]}"
not pgrep -x stepwatt
not test -L /etc/systemd/system/multi-user.target.wants/stepwatt.service
test -s /var/lib/stepwatt/state.db
