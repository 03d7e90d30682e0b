package archive

// block has all the summaries of one kind for one owner's jobs from First to Last.
type block struct {
	First, Last uint32
	Series      []byte
	Failure     string                       `json:",omitempty"` // why none can be read
	Failures    map[uint32]map[string]string `json:",omitempty"` // by job and step, or "" for all of its steps
}
