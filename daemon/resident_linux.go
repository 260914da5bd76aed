package daemon

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ShedStartup unmaps the pages of the binary that the process has read so far. Most were needed only to initialise
// packages that other commands use, such as the plots and their fonts. The rest come back from the page cache.
func ShedStartup() {
	smaps, _ := os.ReadFile("/proc/self/smaps") // without it the pages just stay
	var start, end uintptr
	var readOnlyFile bool
	for line := range strings.Lines(string(smaps)) {
		switch fields := strings.Fields(line); {
		case !strings.HasSuffix(fields[0], ":"): // a mapping's first line
			_, err := fmt.Sscanf(fields[0], "%x-%x", &start, &end)
			readOnlyFile = err == nil && (fields[1] == "r--p" || fields[1] == "r-xp") && fields[4] != "0"
		case readOnlyFile && fields[0] == "Anonymous:" && fields[1] == "0": // no page differs from the file, as relocated ones do
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, start, end-start, unix.MADV_DONTNEED)
		}
	}
}
