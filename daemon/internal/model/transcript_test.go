package model

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/config"
	"github.com/robustgd/robustgd/internal/jsonx"
	"github.com/robustgd/robustgd/modelfile"
	"github.com/robustgd/robustgd/transport"
)

var rewrite = flag.Bool("rewrite", false, "write the transcripts' output in place of checking it; then review the diff")

// A transcript starts with a model's keys. Each line that starts with "> " is a command, and what follows is its output.
func TestTranscripts(t *testing.T) {
	paths, _ := filepath.Glob("testdata/*.txt")
	if len(paths) == 0 {
		t.Fatal("there are no transcripts")
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			keys, commands, _ := strings.Cut(string(want), "\n> ")
			s := newSession(t, keys)
			s.out.WriteString(keys + "\n")
			for line := range strings.Lines("> " + commands) {
				if command, is := strings.CutPrefix(line, "> "); is {
					s.out.WriteString(line)
					s.run(strings.Fields(command))
				} else if !strings.HasPrefix(line, "  ") { // a comment
					s.out.WriteString(line)
				}
			}
			if *rewrite {
				err = os.WriteFile(path, []byte(s.out.String()), 0o600)
			} else if got := s.out.String(); got != string(want) {
				err = fmt.Errorf("the output is now:\n%s", got)
			}
			if err != nil {
				t.Fatal(err)
			}
		})
	}
}

// session plays a model's caller.
type session struct {
	*Model
	t       *testing.T
	gateway *Gateway
	now     time.Duration
	out     strings.Builder
}

func parseModel(t *testing.T, keys string) config.Model {
	cfg, err := config.Parse(filepath.Join(t.TempDir(), "robustgd.toml"), []byte("[model.m]\n"+keys))
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Models[0]
}

func newSession(t *testing.T, keys string) *session {
	s, cfg := &session{t: t}, parseModel(t, keys)
	from := Origin{Layout: modelfile.Flat(cfg.Size)}
	if cfg.Gateway {
		g, err := NewGateway(cfg, from)
		s.Model, s.gateway = g.Model, g
		s.check(err)
	} else {
		trainer, err := NewTrainer(cfg, from)
		s.Model = trainer.Model
		s.check(err)
	}
	s.Open(0)
	return s
}

func (s *session) check(err error) {
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *session) printf(format string, args ...any) { fmt.Fprintf(&s.out, "  "+format+"\n", args...) }

func (s *session) run(words []string) {
	before := s.Phase()
	switch rest := strings.Join(words[1:], " "); words[0] {
	case "grad", "get", "info":
		s.message(transport.Kind(words[0]), words[1], strings.Join(words[2:], " "))
	case "wait":
		passed, err := time.ParseDuration(rest)
		s.check(err)
		s.now += passed
		s.Tick(s.now)
	case "step":
		_, err := s.Step()
		s.Stepped(err)
	case "save":
		s.save(rest == "fails")
	case "pause":
		s.Pause(s.now)
	case "resume":
		s.Resume()
	case "follow":
		number, err := strconv.ParseUint(words[1], 10, 64)
		var values []float32
		s.check(errors.Join(err, json.Unmarshal([]byte(words[2]), &values)))
		s.check(s.gateway.Follow(s.now, UpstreamRound{Number: number, Params: values}))
	case "answer":
		values, ready := s.gateway.Answer(s.now)
		s.printf("up: %v, ready: %v", values, ready)
	default:
		s.t.Fatalf("there is no command %q", words[0])
	}
	out := s.TakeOutput()
	if out.Announce != nil {
		s.printf("to all: %s", out.Announce.JSON(0, s.config.Size))
		out.Announce.Release()
	}
	for _, reply := range out.Replies {
		reply.To.Send(reply)
	}
	if s.Phase() != before {
		s.printf("phase: %s", s.Phase())
	}
}

// message takes LINEAGE for the model's.
func (s *session) message(kind transport.Kind, client, body string) {
	msg, data := Message{Kind: kind, Client: client, From: printer{s, client}}, []byte(strings.ReplaceAll(body, "LINEAGE", s.shown.lineage))
	if kind == transport.Grad {
		msg.Frame, msg.Refusal = transport.ParseGradient(data)
	} else if msg.Get, msg.Refusal = transport.ParseGetRequest(data); msg.Get.Count == 0 {
		msg.Get.Count = s.config.Size
	}
	if reply := s.Handle(s.now, msg); reply.To != nil {
		reply.To.Send(reply)
	}
}

func (s *session) save(fails bool) {
	if !s.Unsaved() {
		s.printf("nothing to save")
		return
	}
	save := s.Snapshot(10)
	if fails {
		s.SaveFailed(s.now, errors.New("the disk is full"))
		return
	}
	var events []string
	for _, a := range save.Alerts {
		events = append(events, string(a.Event))
	}
	s.printf("saved: round %d, must sync: %v, alerts: %v", save.Round, save.MustSync, events)
	s.Saved(s.now)
}

type printer struct {
	*session
	client string
}

func (p printer) Send(reply Reply) {
	switch a := reply.Answer; {
	case reply.Params != nil:
		p.printf("to %s: %s", p.client, reply.Params.JSON(reply.Get.Offset, reply.Get.Count))
		reply.Params.Release()
	case reply.Info != nil:
		p.printf("to %s: %s in round %d, with %d of %d", p.client, reply.Info.State, reply.Info.Round, reply.Info.Have, reply.Info.Need)
	default:
		a.Message = ""
		if a.Lineage != "" && a.Lineage == p.shown.lineage {
			a.Lineage = "LINEAGE"
		}
		p.printf("to %s: %s", p.client, jsonx.Marshal(a))
	}
}
