package confcache

import (
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/wire"
)

func TestANodeIsNamedAsSlurmdWouldBeAndThenAsAStepSays(t *testing.T) {
	for hostname, want := range map[string]string{"host2.example": "lab/n2", "elsewhere": "/"} {
		r := newRig(t)
		expect := func(when, want string) {
			cluster, node := r.Names(hostname)
			if cluster+"/"+node != want {
				t.Errorf("%s, %s is %s/%s, and not %s", when, hostname, cluster, node, want)
			}
		}
		r.edit("slurm.conf", "ClusterName=Lab\nNodeName=n[1-2] NodeHostname=host[1-2] Gres=gpu:4")
		expect("before slurmd starts", "/")
		r.startSlurmd()
		r.tickAndWait()
		expect("before any step", want)
		_, err := r.confAt(wire.Now())
		r.check(err)
		expect("after a step", "lab/n1")
	}
}
