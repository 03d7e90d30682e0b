package archive

import (
	"bytes"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"testing"

	"github.com/stepwatt/stepwatt/sidecar/internal/api"
)

// summedUp has every field that a summary has, and no other.
const summedUp = `{"cluster": "c", "node": "n1", "job": 7, "restarts": 1, "uid": 2001,
	"job_start": "2027-01-15T08:00:00Z", "start": "2027-01-15T08:00:00.123456789Z", "end": "2027-01-15T09:00:00Z",
	"joules": 0.30000000000000004, "basis": "node", "gpu_joules": 1e21, "host_joules": -2.5,
	"unmetered_gpus": 1, "partial": true, "interrupted": true,
	"host": {"parts": [{"part": "cpu", "source": "rapl", "method": "counter", "joules": 5, "gap_seconds": 1.5,
		"doubtful": true, "doubts": [{"cause": "a", "margin_joules": 2}]}]},
	"sensors": [{"indexes": [0, 1], "scope": "gpu", "method": "counter", "joules": 0, "gap_seconds": 3,
		"doubtful": true,
		"doubts": [{"cause": "b"}], "mean_watts": 70.25, "evidence": {"size": 1, "sensor_size": 2, "share": 3},
		"parts": [{"index": 1, "part": 1, "mean_busy_percent": 50, "busy_readings": 9,
			"peak_memory_bytes": 85899345920}],
		"gpu": {"vendor": "amd", "name": "MI250X", "parts": [{"mig_instance": "1g", "memory_bytes": 5}]},
		"curve": {"period_seconds": 30, "watts": [300, null, 60.5]}}]}`

func summedUpRecord() api.Usage {
	var record api.Usage
	decoder := json.NewDecoder(bytes.NewBufferString(summedUp))
	decoder.DisallowUnknownFields()
	must(0, decoder.Decode(&record))
	return record
}

func TestSummariesHaveTheRecordsExactFigures(t *testing.T) {
	s := newSite(t)
	whole := summedUpRecord()
	whole.UID = new(jobOwner())
	s.write(whole)
	brief := summedUpRecord()
	brief.UID = whole.UID
	brief.Sensors[0].Curve = &api.Curve{Watts: []*float64{new(60.5)}}
	for _, state := range []string{"loose", "packed"} {
		expectSame(t, state, must(s.open().Summaries(jobOwner(), 7, "", true)), []api.Usage{whole})
		expectSame(t, state, must(s.open().Summaries(jobOwner(), 7, "", false)), []api.Usage{brief})
		s.pack(day(1))
	}
}

func TestTheVersionOfSummariesChangesWithTheirForm(t *testing.T) {
	record := summedUpRecord()
	sum := crc32.ChecksumIEEE(appendSummary(nil, 7, api.JobItself, &record, true))
	got := fmt.Sprintf("%s %08x", summaryVersion, sum)
	expectSame(t, "packs that have been written would be misread", got, "v1 181c6e09")
}

func TestSummariesFindEachJobAmongLooseAndPackedOnesInAnyOrder(t *testing.T) {
	s := newSite(t)
	var records []api.Usage
	for job := uint32(900); job < 3100; job += 11 {
		recent := job/100 == 19 || job/500 == 4
		record := ranOn(map[bool]int{true: 9}[recent], jobOwner(), job, "")
		records = append(records, record, ranOn(0, jobOwner(), job, "0"))
	}
	s.write(records...)
	s.pack(day(5))
	for _, stride := range []uint32{1, 2202, 997} {
		c := s.open()
		for i := range uint32(2203) {
			job := 897 + i*stride%2203
			var own, step []string
			if job%11 == 900%11 {
				own, step = []string{fmt.Sprint(job)}, []string{fmt.Sprint(job, ".0")}
			}
			expectRecords(t, must(c.Summaries(jobOwner(), job, "", false)), own...)
			expectRecords(t, must(c.Summaries(jobOwner(), job, "0", true)), step...) // no pack has this kind
		}
	}
}

func TestTheCacheOfSummariesIsBounded(t *testing.T) {
	var cache blockCache
	series := make([]byte, cachedBytes/10)
	for job := range uint32(30) {
		cache.add(&cachedBlock{block: block{First: job, Last: job, Series: series}, key: blockKey{uid: job % 3}})
	}
	if len(cache.all) != 9 || cache.find(blockKey{uid: 2}, 29) == nil || cache.find(blockKey{uid: 2}, 20) != nil {
		t.Errorf("it has %d blocks, of %d bytes", len(cache.all), cache.bytes)
	}
}

func FuzzSummary(f *testing.F) {
	f.Add(appendSummary(nil, 7, api.JobItself, new(summedUpRecord()), true))
	f.Fuzz(func(t *testing.T, series []byte) {
		var record, again api.Usage
		first, _, err := cutSummary(series)
		if err != nil || first.decode(&record) != nil {
			return
		}
		written := appendSummary(nil, 7, "0", &record, true)
		first, _, err = cutSummary(written)
		must(0, must(first, err).decode(&again))
		expectSame(t, "written again", appendSummary(nil, 7, "0", &again, true), written)
	})
}

func FuzzPack(f *testing.F) {
	var content bytes.Buffer
	w := newPackWriter(&content)
	record := summedUpRecord()
	must(0, w.add(7, fileName(record), []byte(summedUp), &record))
	must(0, w.endBucket(0, []pair{{"6_1", "7"}}))
	must(0, w.zip.Close())
	f.Add(content.Bytes())
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, content []byte) {
		must(0, os.WriteFile(filepath.Join(dir, packName(0)), content, 0o644))
		_, _ = packedValues(dir, tasksMember, api.JobName{ID: 6, ArrayTask: "6_1"})
		_ = withPack(dir, 0, func(p *pack) error {
			return readPacked(p, 7, search{}, map[string]bool{}, func(found answer) error {
				expectSame(t, "a pack that passed its checksums", *found.Record, record)
				return nil
			})
		})
	})
}
