package power

import (
	"fmt"
	"testing"
	"time"
)

// Unless they say otherwise, these have four GPUs with floors of 100 W and baselines of 400 W.

func TestACapHoldsOnItsJobsGPUsUntilItEnds(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", Request{}, 0, 1)
	n.end("1.0")
	n.wantWrites("")

	n.begin("2.0", capOf(250), 0, 1)
	n.wantLimits("250/250/400/400")
	n.wantRecord(2, 0, "250 W by job")
	journal, err := ReadJournal(n.runDir)
	n.must(err)
	n.want("the journal", fmt.Sprint(journal.GPUs),
		"map[gpu0:{fake 400000 250000 0 false false [2.0]} gpu1:{fake 400000 250000 0 false false [2.0]}]")

	n.end("2.0")
	n.wantLimits("400/400/400/400")
	n.wantWrites("0:250W 0:400W 1:250W 1:400W")
	n.wantNoJournal()
}

func TestACapOnlyLowers(t *testing.T) {
	n := newNode(t)
	n.adminSets(0, 300*watt)
	n.begin("1.0", capOf(350), 0)
	n.wantRecord(1, 0, "nothing by job: 350 W is above the GPU's own limit of 300 W")
	n.begin("1.0", Request{Cap: Amount{Percent: 100}}, 0)
	n.wantRecord(1, 0, "")
	n.end("1.0")
	n.wantWrites("")

	n.begin("2.0", capOf(50), 0)
	n.wantLimits("100/400/400/400")
	n.wantRecord(2, 0, "100 W by job: 50 W is below the least cap, which is 100 W")
	n.end("2.0")
	n.wantLimits("300/400/400/400")
}

func TestACrashAtAnyWriteLeavesTheBaseline(t *testing.T) {
	const moments = 8 // before and after each of two writes that set the cap, and two that lift it
	for moment := range moments {
		for _, c := range []struct{ stopPost, jobLives bool }{{true, true}, {true, false}, {false, true}, {}} {
			t.Run(fmt.Sprintf("%d %+v", moment, c), func(t *testing.T) {
				n := newNode(t)
				crashed := n.crashIn(moment, func() {
					n.begin("1.0", capOf(250), 0, 1)
					n.end("1.0")
				})
				n.want("crashed", crashed, true)
				if c.stopPost {
					n.must(n.stopPost())
					n.wantLimits("400/400/400/400")
					n.wantNoJournal()
				}
				if c.jobLives {
					n.steps["1.0"] = step{Holder{1, "1.0", capOf(250)}, []int{0, 1}}
					n.restart()
					n.wantLimits("250/250/400/400")
					n.end("1.0")
				} else {
					n.restart()
				}
				n.wantLimits("400/400/400/400")
				n.wantNoJournal()
			})
		}
	}
}

func TestAnAdminsLimitBecomesTheBaseline(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", capOf(250), 0, 1)
	n.adminSets(0, 200*watt)
	n.adminSets(1, 350*watt)
	n.Refresh()
	n.wantLimits("200/250/400/400")
	n.end("1.0")
	n.wantLimits("200/350/400/400")
	n.wantNoJournal()
}

func TestAGPUThatTakesNoLimitIsRecordedAndCountsInFull(t *testing.T) {
	for fault, problem := range map[fault]string{
		refuses: "the GPU refused 250 W: simulated fault",
		ignores: "the GPU was set to 250 W, but reads 400 W",
	} {
		n := newNode(t)
		n.fail(3, fault)
		n.begin("1.0", capOf(250), 3)
		n.wantLimits("400/400/400/400")
		n.wantRecord(1, 3, "nothing by job: "+problem)
		n.end("1.0")
		n.wantNoJournal()

		n.begin("2.0", Request{}, 0, 1, 2, 3)
		n.want("over", n.limitTo(budgetOf(1000)).Over.Watts(), 0.0)
		n.wantLimits("200/200/200/400")
		n.wantRecord(2, 0, "200 W by budget")
	}
}

func TestABudgetLowersBeforeItRaises(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", Request{}, 0, 1)
	n.limitTo(budgetOf(1000))
	n.wantLimits("400/400/100/100")

	n.takeWrites()
	n.after = func(w write) {
		if n.sum() > 1000*watt {
			t.Errorf("%v took the sum to %g W", w, n.sum().Watts())
		}
	}
	n.begin("2.0", Request{}, 2)
	n.wantLimits("300/300/300/100")
	n.end("2.0")
	n.wantLimits("400/400/100/100")
	n.wantWrites("0:300W 0:400W 1:300W 1:400W 2:100W 2:300W")
}

func TestAnAfternoonsBudgetSurvivesARestartAndEnds(t *testing.T) {
	n := newNode(t)
	n.begin("1.0", capOf(150), 0)
	n.begin("2.0", Request{}, 1, 2, 3)
	until := n.now.Add(4 * time.Hour)
	n.limitTo(Budget{Amount{Power: 1000 * watt}, until})
	n.wantLimits("150/283/283/283")
	n.wantRecord(1, 0, "150 W by job")
	n.wantRecord(2, 1, "283 W by budget")

	n.now = until.Add(-time.Second)
	n.must(n.stopPost())
	n.wantLimits("250/250/250/250")
	n.restart()
	n.wantLimits("150/283/283/283")
	n.want("the end is kept", n.State().BudgetUntil.Equal(until), true)

	n.now = until
	n.Refresh()
	n.wantLimits("150/400/400/400")
	n.now = until.Add(-time.Hour) // the clock is set back
	n.restart()
	n.wantLimits("150/400/400/400")
}

func TestABudgetBelowTheFloorsSaysHowFarOverItIs(t *testing.T) {
	n := newNode(t)
	n.want("over", n.limitTo(budgetOf(300)).API().OverWatts, 100.0)
	n.begin("1.0", Request{}, 0)
	n.wantLimits("100/100/100/100")
	n.wantRecord(1, 0, "100 W by budget")
}

// An MI250X is one sensor, which the jobs on both of its dies hold.
func TestOnASharedSensorTheHighestRequestWins(t *testing.T) {
	n := newNode(t, 560)
	n.begin("1.0", capOf(400), 0)
	n.wantLimits("400")
	n.begin("2.0", Request{}, 0)
	n.wantLimits("560")
	n.wantRecord(1, 0, "nothing by job: "+errShared.Error())
	n.wantRecord(2, 0, "")
	n.end("2.0")
	n.wantLimits("400")
	n.begin("3.0", capOf(450), 0)
	n.wantLimits("450")
	n.wantRecord(1, 0, "450 W by job: "+errShared.Error())
	n.wantRecord(3, 0, "450 W by job")
}

func TestASlowdownIsOneLockAndOneReset(t *testing.T) {
	n := newNode(t)
	n.configure(Settings{Enabled: true, AllowSlowdown: true})
	n.begin("1.0", Request{SlowdownPercent: 10}, 0)
	n.Refresh()
	n.wantRecord(1, 0, "1290 MHz by job")
	n.wantWrites("0:1290MHz")
	n.end("1.0")
	n.Refresh()
	n.wantWrites("0:0MHz")
	n.wantNoJournal()

	n.begin("2.0", Request{SlowdownPercent: 10, OwnClocks: true}, 0)
	n.wantRecord(2, 0, "nothing by job: "+errOwnClocks.Error())
	n.end("2.0")
	n.wantWrites("")
}
