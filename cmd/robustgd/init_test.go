package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/round"
	"github.com/robustgd/robustgd/robustgd/alert"
)

// For a day, every sensor that is still alive wakes once in 15 minutes and answers the open round.
func TestTheSensorsPresetKeepsPaceWithASleepyFleet(t *testing.T) {
	const fleet, sleep, sleeps = 200, 15 * time.Minute, 96
	text, err := presets.ReadFile("presets/sensors.toml")
	if err != nil {
		t.Fatal(err)
	}
	cfg, err := config.Parse("sensors.toml", text)
	if err != nil {
		t.Fatal(err)
	}
	rules := cfg.Models[0].Plan.Round

	for _, c := range []struct {
		apart time.Duration // between one sensor's waking and the next one's
		alive int           // after the first quarter of the day
	}{{sleep / fleet, fleet}, {time.Millisecond, fleet}, {sleep / fleet, 60}, {time.Millisecond, 60}} {
		collector := round.NewCollector(rules)
		collector.Open(0, 0, round.Gate{})
		sent, used, open := 0, 0, uint64(0)
		advance := func(now time.Duration) {
			if collector.Closed() {
				used += len(collector.Gradients())
				open++
				collector.Open(now, open, round.Gate{})
			}
		}
		for wake := range fleet * sleeps {
			sensor, nth := wake%fleet, wake/fleet
			if sensor >= c.alive && nth >= sleeps/4 {
				continue
			}
			now := time.Duration(nth)*sleep + time.Duration(sensor)*c.apart
			for due := collector.Deadline(); due <= now; due = collector.Deadline() {
				collector.Tick(due)
				advance(due)
			}
			collector.Offer(now, round.Piece{Client: fmt.Sprint("sensor-", sensor), AnyRound: true, Total: rules.Size, Values: make([]float32, rules.Size)})
			sent++
			advance(now)
		}
		alerts, silent := collector.TakeAlerts(), 0
		if len(alerts) == 1 && alerts[0].Event == alert.ClientsSilent {
			alerts, silent = nil, *alerts[0].Count
		}
		if open < sleeps-3 || sent-used > fleet || len(alerts) > 0 || silent != fleet-c.alive {
			t.Errorf("%+v: %d rounds used %d of %d gradients; %d silent; alerts %v", c, open, used, sent, silent, alerts)
		}
	}
}
