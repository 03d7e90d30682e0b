# The packages: installed, supervised, upgraded under a running step, and removed.
# only under: systemd
rm /etc/systemd/system/stepwatt.service.d/stay-down.conf
printf '[Service]\nWatchdogSec=6\n' >/etc/systemd/system/stepwatt.service.d/watchdog.conf
four_gpus nvidia
slurm_settings() { cat /etc/slurm/* | cksum; }
before=$(slurm_settings)

say "a controller or a login node gets no daemon"
dpkg --install /opt/lab/packages/1.0/stepwatt{,-plugin}_*.deb /opt/lab/packages/22.05.deb
not systemctl cat stepwatt
ls /usr/lib/*/slurm-wlm/libstepwatt.so /opt/slurm-22.05/lib/slurm/libstepwatt.so /usr/share/man/man1/stepwatt-show.1 \
	/usr/share/bash-completion/completions/stepwatt
dpkg-query -W -f '${Depends}' stepwatt-plugin | grep "slurm-smd (>= $SLURM_RELEASE)"

say "a compute node does, ready before slurmd starts"
install -d -o archivist /srv/archive
configure '[archive]' 'dir = "/srv/archive"' 'user = "archivist"'
install_packages 1.0
equal "$(command -v stepwatt) $(systemctl is-enabled stepwatt) $(status '.gpus | length')" '/usr/bin/stepwatt enabled 4'
equal "$(slurm_settings)" "$before"
systemctl show --property After slurmd | grep stepwatt.service
cluster_up
stepwatt doctor
srun --gres=gpu:1 gpusim burn 300 2
for row in 1 1.0; do billed $row; done
eventually as user1 stepwatt show 1 --socket /nowhere

say "the archive's timer is off, and its service works"
equal "$(systemctl is-enabled stepwatt-archive.timer || true)" disabled
install -D /dev/stdin /etc/systemd/system/stepwatt-archive.service.d/now.conf \
	<<<$'[Service]\nExecStart=/usr/bin/stepwatt archive pack --older-than 0'
systemctl start stepwatt-archive.service
ls /srv/archive/records/*/0-99999.zip

say "an upgrade, a crash and a hang under one step lose no joules"
srun --gres=gpu:1 sh -c 'until [ -f enough ]; do gpusim burn 450 1.5; gpusim burn 150 1; done' &
eventually step_runs 2.0
install_packages 1.1
equal "$(status .version)" 1.1
for signal in KILL STOP; do
	note_sidecar
	kill -$signal "${sidecar[n1]}"
	eventually not test -e "/proc/${sidecar[n1]}"
	eventually step_runs 2.0
done
equal "$(systemctl show --property NRestarts --value stepwatt)" 2
touch enough
wait $!
for row in 2 2.0; do billed $row; done
eventually record 2.0 '.sensors[0] | .method == "counter" and .gap_seconds == 0'

say "a bad configuration is not reloaded, nor tried for ever"
echo nonsense >/etc/stepwatt/stepwatt.toml
not systemctl reload stepwatt
status .version
not systemctl restart stepwatt
eventually systemctl is-failed stepwatt
: >/etc/stepwatt/stepwatt.toml
systemctl start stepwatt

say "removal stops while Slurm needs the plugin, but another release's can go"
dpkg --remove stepwatt-plugin-slurm22.05
not dpkg --remove stepwatt-plugin stepwatt-node stepwatt 2>said
systemctl is-active stepwatt
grep -E '/etc/slurm/slurm.conf:[0-9]+: AcctGatherEnergyType' said
grep /etc/slurm/plugstack.conf:2 said
ls /usr/lib/*/slurm-wlm/libstepwatt.so
conf AcctGatherEnergyType=
: >/etc/slurm/plugstack.conf
restart_slurm
dpkg --remove stepwatt-plugin stepwatt-node stepwatt
not pgrep -x stepwatt
test -s /var/lib/stepwatt/state.db
srun --gres=gpu:1 true
