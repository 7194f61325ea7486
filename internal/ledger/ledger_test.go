package ledger_test

import (
	"testing"

	"github.com/snowshed/snowshed/internal/ledger"
)

func TestAnEntryIsJudgedByLaterPurgesOfItsLabels(t *testing.T) {
	var l ledger.Ledger
	l.Record(ledger.Purge{Labels: []ledger.Label{7}}, 1)
	l.Record(ledger.Purge{Labels: []ledger.Label{7}, Soft: true}, 2)
	l.Record(ledger.Purge{Labels: []ledger.Label{8}}, 3)
	for seq, want := range []ledger.Verdict{ledger.Purged, ledger.Stale, ledger.Valid} {
		if got := l.Judge(uint64(seq), []ledger.Label{ledger.Everything, 7}); got != want {
			t.Errorf("at %d: got %v, want %v", seq, got, want)
		}
	}
}

func TestAForgottenPurgeNeverReadsAsValid(t *testing.T) {
	const purges = 300_000
	var l ledger.Ledger
	for seq := uint64(1); seq <= purges; seq++ {
		l.Record(ledger.Purge{Labels: []ledger.Label{ledger.Label(seq)}}, seq)
	}
	for seq := uint64(1); seq <= purges; seq += 97 {
		if got := l.Judge(seq-1, []ledger.Label{ledger.Label(seq)}); got < ledger.Unknown {
			t.Fatalf("purge %d reads as %v", seq, got)
		}
	}
	if l.Judge(0, nil) != ledger.Unknown || l.Judge(purges-65_000, nil) != ledger.Valid {
		t.Error("want the oldest purges forgotten, and the latest 65,000 remembered")
	}
}
