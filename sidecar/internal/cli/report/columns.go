package report

// runWithColumns is Run, but first tells begin whether the report needs the columns for bases and hosts. If only
// the archive can tell, the lines wait until one of them needs those columns, or until every row has been read.
func runWithColumns(q Query, source Source, begin func(withHosts bool), emit func(Line)) (Result, error) {
	waiting := sorter{compare: func(_, _ *Line) int { return 0 }}
	defer waiting.close()
	begun := false
	release := func(withHosts bool) {
		if !begun {
			begun = true
			begin(withHosts)
			waiting.drain(func(line *Line) { emit(*line) })
		}
	}
	if !q.Dates.alwaysGPU() || q.Archive == nil {
		release(!q.Dates.alwaysGPU())
	}
	t := newTally(q, func(line Line) {
		if !line.gpusAlone() {
			release(true)
		}
		if begun {
			emit(line)
		} else {
			waiting.add(new(line))
		}
	})
	defer t.groups.close()
	if err := t.read(source); err != nil {
		return Result{}, err
	}
	release(!t.result.Total.gpusAlone())
	if waiting.err != nil {
		return t.result, waiting.err
	}
	return t.result, t.groups.finish()
}
