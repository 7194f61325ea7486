package degrade

import (
	"fmt"
	"slices"
	"time"
)

// A Mode is the position of a switch.
type Mode uint8

// The modes.
const (
	// Auto uses the fallback when the handler is out of reach.
	Auto Mode = iota
	// On keeps requests from the handler. Cached copies still serve.
	On
	// Off never uses the fallback.
	Off
)

var modeNames = []string{Auto: "auto", On: "on", Off: "off"}

// String returns "auto", "on" or "off".
func (m Mode) String() string {
	if int(m) >= len(modeNames) {
		return fmt.Sprintf("Mode(%d)", m)
	}
	return modeNames[m]
}

// MarshalText returns the mode's name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText accepts a mode's name.
func (m *Mode) UnmarshalText(text []byte) error {
	i := slices.Index(modeNames, string(text))
	if i < 0 {
		return fmt.Errorf(`degrade: mode is %q: want "auto", "on" or "off"`, text)
	}
	*m = Mode(i)
	return nil
}

// A Setting says which clients a switch degrades. The zero Setting is [Auto], for
// nobody.
type Setting struct {
	Mode Mode `json:"mode"`
	// Share is the part of the clients, from 0 to 1, that mode Auto keeps from the
	// handler. They are chosen by a stable hash, so a larger share only adds clients.
	Share float64 `json:"share,omitzero"`
	// Ramp makes the change gradual. Zero means at once.
	Ramp Ramp `json:"ramp,omitzero"`
}

// A Ramp moves the degraded share steadily to what its [Setting] asks for.
type Ramp struct {
	// Over is how long that takes.
	Over time.Duration `json:"over"`
	// Start and From say when it began and at which share. If Start is zero,
	// [Switch.Set] fills in the present time and share.
	Start time.Time `json:"start"`
	From  float64   `json:"from"`
}

// Validate reports the first field that is out of range.
func (s Setting) Validate() error {
	switch {
	case int(s.Mode) >= len(modeNames):
		return fmt.Errorf("degrade: Mode is %d: want Auto, On or Off", s.Mode)
	case !isShare(s.Share):
		return fmt.Errorf("degrade: Share is %v: want from 0 to 1", s.Share)
	case s.Share != 0 && s.Mode != Auto:
		return fmt.Errorf("degrade: Share is %v: only mode auto takes one, not %v", s.Share, s.Mode)
	case s.Ramp.Over < 0:
		return fmt.Errorf("degrade: Ramp.Over is %v: want 0 or more", s.Ramp.Over)
	case !isShare(s.Ramp.From):
		return fmt.Errorf("degrade: Ramp.From is %v: want from 0 to 1", s.Ramp.From)
	}
	return nil
}

func isShare(f float64) bool { return 0 <= f && f <= 1 }

// share returns the part of the clients that the setting degrades now.
func (s *Setting) share() float64 {
	target := s.Share
	if s.Mode == On {
		target = 1
	}
	if s.Ramp.Over == 0 {
		return target
	}
	return between(s.Ramp.From, target, time.Since(s.Ramp.Start), s.Ramp.Over)
}

func between(from, to float64, elapsed, total time.Duration) float64 {
	if elapsed >= total {
		return to
	}
	return from + (to-from)*float64(max(elapsed, 0))/float64(total)
}
