// Command bench times Snowshed's hot paths against its fastest peers.
//
// The sides of a row take turns in one process, and a ratio is the median over those
// rounds, so it holds up on a noisy machine better than either time does. Every side gets
// the same requests and the same ResponseWriter, and must prove its answers before and after.
//
//	go run .                             # every row
//	go run . -run '^hit/' -time 500ms    # some rows, for longer
//	go run . -run stack -cpuprofile cpu  # then: go tool pprof -tagfocus side=snowshed cpu
//	go run . -soak 10m                   # heap and goroutines under load and Redis faults
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"

	"github.com/gin-gonic/gin"
	redis8 "github.com/go-redis/redis/v8"
	"github.com/redis/go-redis/v9"
)

var (
	pattern    = flag.String("run", "", "run only the rows whose names match this `regexp`")
	roundTime  = flag.Duration("time", 100*time.Millisecond, "how long each side runs in each round")
	rounds     = flag.Int("rounds", 5, "how many rounds a median is taken over")
	cpuProfile = flag.String("cpuprofile", "", "write a CPU profile to this `file`, tagged by row and side")
	soakTime   = flag.Duration("soak", 0, "in place of the table, run load and Redis faults for this long")
)

// A row measures one path and prints its lines.
type row struct {
	name string
	run  func(*scene)
}

func main() {
	flag.Parse()
	gin.SetMode(gin.ReleaseMode)
	redis.SetLogger(silent{})
	redis8.SetLogger(silent{})
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	if *roundTime <= 0 || *rounds <= 0 || *soakTime < 0 {
		return fmt.Errorf("-time is %v, -rounds %d and -soak %v: want more than 0", *roundTime, *rounds, *soakTime)
	}
	rows, err := chosenRows()
	if err != nil {
		return err
	}
	stop, err := startProfile()
	if err != nil {
		return err
	}
	defer stop()
	fmt.Printf("%s %s/%s, %d cores\n", runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0))
	if *soakTime > 0 {
		return play(row{"soak", soak})
	}
	printHeading()
	for _, r := range rows {
		err = errors.Join(err, play(r))
	}
	return err
}

func allRows() []row {
	return slices.Concat(hitRows(), stackRows(), redisRows(), limitRows(), breakerRows(), slowRows(),
		wireRows(), adapterRows(), dataRows(), memoryRows())
}

func chosenRows() ([]row, error) {
	wanted, err := regexp.Compile(*pattern)
	if err != nil {
		return nil, fmt.Errorf("-run: %w", err)
	}
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return !wanted.MatchString(r.name) })
	if len(rows) == 0 {
		return nil, fmt.Errorf("-run: no row matches %q", *pattern)
	}
	return rows, nil
}

func startProfile() (stop func(), err error) {
	if *cpuProfile == "" {
		return func() {}, nil
	}
	file, err := os.Create(*cpuProfile)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, pprof.StartCPUProfile(file)
}
