// Package test compiles and runs the C header and its example.
package test

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/robustgd/robustgd/internal/must"
	"github.com/robustgd/robustgd/internal/testneed"
	"github.com/robustgd/robustgd/transport"
)

var (
	le        = binary.LittleEndian
	sanitized = []string{"-std=c99", "-O1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"}
)

func run(t *testing.T, input []byte, command ...string) []byte {
	t.Helper()
	var complaint strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(input), &complaint
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", command[0], err, &complaint)
	}
	return output
}

func compile(t *testing.T, compiler, source string, flags []string) string {
	t.Helper()
	for _, path := range []string{source, "../robustgd.h"} { // so that the test cache sees a change in them
		_, err := os.ReadFile(path)
		must.OK(t, err)
	}
	program := filepath.Join(t.TempDir(), "program")
	strict := []string{testneed.Program(t, compiler), "-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wshadow", "-Werror"}
	run(t, nil, slices.Concat(strict, flags, []string{"-o", program, source})...)
	return program
}

// sample is a message, and the line that the driver must print for it.
type sample struct {
	message []byte
	want    string
}

func accepted(f transport.Frame, message []byte) sample {
	bit := map[bool]int{true: 1}
	line := fmt.Appendf(nil, "ok %d %d %d %08x %d %d ", f.Round, f.Total, f.Offset, math.Float32bits(f.Loss), bit[f.Ack], bit[f.Finished])
	for _, v := range f.Values {
		line = fmt.Appendf(line, "%08x ", math.Float32bits(v))
	}
	return sample{message, string(hex.AppendEncode(line, message))}
}

func vectors(t *testing.T) (samples []sample) {
	type vector struct {
		transport.Frame `json:",inline"`
		Hex, Code       string
	}
	var file struct{ Valid, Invalid []vector }
	text, err := os.ReadFile("../../../transport/testdata/frames.json")
	must.OK(t, err)
	must.OK(t, json.Unmarshal(text, &file, json.MatchCaseInsensitiveNames(true)))
	for _, v := range slices.Concat(file.Valid, file.Invalid) {
		message, err := hex.DecodeString(v.Hex)
		must.OK(t, err)
		if v.Loss == 0 { // null
			v.Loss = transport.NoLoss()
		}
		if v.Code == "" {
			samples = append(samples, accepted(v.Frame, message))
		} else {
			samples = append(samples, sample{message, v.Code})
		}
	}
	return samples
}

// asTheDaemon seals a body with its checksum, and expects what the daemon makes of it.
func asTheDaemon(body []byte) sample {
	message := le.AppendUint32(slices.Clone(body), crc32.ChecksumIEEE(body))
	frame, why := transport.ParseFrame(message)
	if why != nil {
		return sample{message, string(why.Code)}
	}
	return accepted(frame, message)
}

// variations returns the vectors cut short or with a byte changed, and the edges of float16 and float64.
func variations(vectors []sample) (samples []sample) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, v := range vectors {
		body := v.message[:len(v.message)-crc32.Size]
		for i := range body {
			samples = append(samples, asTheDaemon(body[:i]))
			for _, b := range []byte{0, 1, 0x7f, 0xff, byte(random.Uint32())} {
				changed := slices.Clone(body)
				changed[i] = b
				samples = append(samples, asTheDaemon(changed))
			}
		}
	}
	oneValue := func(valueType byte) []byte {
		header := transport.Frame{Total: 1}.Append(nil)[:transport.FrameOverhead-crc32.Size]
		header[4] = valueType
		return header
	}
	for half := 0; half < 1<<16; half += 31 {
		samples = append(samples, asTheDaemon(le.AppendUint16(oneValue(3), uint16(half))))
	}
	const firstToOverflow = 0x1.ffffffp127
	for _, v := range []float64{firstToOverflow, -firstToOverflow, math.Nextafter(firstToOverflow, 0), math.NaN(), 1e-40, -1e-300} {
		samples = append(samples, asTheDaemon(le.AppendUint64(oneValue(2), math.Float64bits(v))))
	}
	return samples
}

func TestTheHeaderAgreesWithTheVectorsAndTheDaemon(t *testing.T) {
	samples := vectors(t)
	samples = append(samples, variations(samples)...)
	var input []byte
	for _, s := range samples {
		input = append(le.AppendUint16(input, uint16(len(s.message))), s.message...)
	}
	for _, target := range []struct {
		name, compiler, emulator string
		flags                    []string
	}{
		{"sanitizers", "gcc", "", sanitized},
		{"C++", "g++", "", []string{"-std=c++11", "-O2"}},
		{"32-bit big-endian", "powerpc-linux-gnu-gcc", "qemu-ppc", []string{"-std=c99", "-Os", "-static"}},
	} {
		t.Run(target.name, func(t *testing.T) {
			command := []string{compile(t, target.compiler, "testdata/driver.c", target.flags)}
			if target.emulator != "" {
				command = slices.Insert(command, 0, testneed.Program(t, target.emulator))
			}
			lines := strings.Split(strings.TrimSpace(string(run(t, input, command...))), "\n")
			if len(lines) != len(samples) {
				t.Fatalf("got %d lines for %d messages", len(lines), len(samples))
			}
			for i, s := range samples {
				if lines[i] != s.want {
					t.Fatalf("%x:\n got %s\nwant %s", s.message, lines[i], s.want)
				}
			}
		})
	}
}

func TestTheExampleAnswersParameters(t *testing.T) {
	params := transport.Frame{Round: 8, Total: 2, Loss: transport.NoLoss(), Values: []float32{3, -1}}
	want := transport.Frame{Round: 8, Total: 2, Loss: 4, Ack: true, Values: []float32{2, -2}}.Append(nil)
	if got := run(t, params.Append(nil), compile(t, "gcc", "../answer.c", sanitized)); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}
