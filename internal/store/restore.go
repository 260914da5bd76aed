package store

import (
	"archive/tar"
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/klauspost/compress/gzip"
)

// backupEntry matches all that a backup may hold, so that no entry can name a place outside the folder.
var backupEntry = regexp.MustCompile(`^(admin\.json|authority\.json|ca\.pem|clients\.jsonl|clients/([\w-]{1,64}\.json)?|` +
	`models/[\w-]{1,64}/(slot-0|alerts\.jsonl|attachments/[a-z]{1,16}(-\d{1,19}){1,3}|checkpoints/(0|[1-9]\d{0,18})))$`)

// Unpack makes a new folder of a backup, and returns its models. It fails unless every part is whole.
func (f Folder) Unpack(backup io.Reader) (models []string, err error) {
	if err = f.extract(backup); err == nil {
		models, err = f.verify()
	}
	if err != nil {
		return nil, fmt.Errorf("the backup cannot be used, so nothing was changed: %w", err)
	}
	return models, nil
}

func (f Folder) verify() ([]string, error) {
	if _, err := f.Enrolments(); err != nil {
		return nil, err
	}
	if _, err := f.Authority(); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	models, err := f.Models()
	for _, name := range models {
		if err := complete(f.Model(name)); err != nil {
			return nil, fmt.Errorf("model %s: %w", name, err)
		}
	}
	return models, err
}

func (f Folder) extract(backup io.Reader) error {
	errForeign := errors.New("it was not written by `robustgd backup`")
	stream, err := gzip.NewReader(backup)
	if err != nil {
		return fmt.Errorf("%w: %w", errForeign, err)
	}
	entries := tar.NewReader(stream)
	write := func(h *tar.Header) error {
		if err := writeFile(f.path(h.Name), bufio.NewReader(entries)); err != nil {
			return err
		}
		return os.Chtimes(f.path(h.Name), h.ModTime, h.ModTime)
	}
	if h, err := entries.Next(); err != nil || h.Name != backupMark {
		return errForeign
	} else if err := write(h); err != nil {
		return err
	}
	if _, err := readJSON[struct{}](f.path(backupMark)); err != nil {
		return err
	}
	for {
		h, err := entries.Next()
		switch {
		case errors.Is(err, io.EOF):
			_, err = io.Copy(io.Discard, stream) // which reaches the checksum
			return err
		case err != nil:
		case !backupEntry.MatchString(h.Name) || h.Typeflag != tar.TypeReg && h.Name != "clients/":
			err = fmt.Errorf("its entry %.100q is no file of a state folder", h.Name)
		case h.Name == "clients/":
			err = makeDir(f.path(h.Name))
		default:
			err = write(h)
		}
		if err != nil {
			return err
		}
	}
}

// complete reads all of an unpacked model, and fills its other slots.
func complete(m Model) error {
	checkpoints, err := m.Checkpoints()
	for _, c := range checkpoints {
		if _, err := m.Recall(c.Round); err != nil {
			return err
		}
	}
	attachments, listErr := m.Attachments()
	for _, name := range attachments {
		if _, err := m.Attachment(name); err != nil {
			return err
		}
	}
	_, alertsErr := m.Alerts()
	snapshot, _, loadErr := m.Load()
	if err := errors.Join(err, listErr, alertsErr, loadErr); err != nil {
		return err
	}
	return Overwrite(m, snapshot)
}

// Overwritten refuses a restore that would replace the things that it lists.
type Overwritten []string

func (o Overwritten) Error() string {
	return "this would replace " + strings.Join(o, ", ") + "; pass --force to do so, after `robustgd backup` if they may be wanted"
}

const (
	unpacking = ".restore"
	// swapping exists while the folder is part old and part new, and keeps a daemon from starting on it.
	swapping = "restore-unfinished"
)

// CheckWhole fails if a restore was cut short.
func (f Folder) CheckWhole() error {
	if _, err := os.Stat(f.path(swapping)); err == nil {
		return fmt.Errorf("a restore into %s was cut short; run `robustgd restore --force` again", f)
	}
	return nil
}

// Restore puts a backup's models in place of the folder's, and merges its enrolments with the folder's, on behalf of
// an operator. Any other model stays. Unless it may overwrite, it replaces nothing.
func (f Folder) Restore(backup io.Reader, overwrite bool, by string) (r Restored, err error) {
	unlock, err := f.Lock()
	if err != nil {
		return r, err
	}
	staged := Folder(f.path(unpacking))
	defer func() { err = errors.Join(err, os.RemoveAll(string(staged)), f.handOver("lock"), unlock()) }()
	if err := os.RemoveAll(string(staged)); err != nil {
		return r, err
	}
	models, err := staged.Unpack(backup)
	if err == nil {
		r, err = f.keepNewerAccess(staged, by)
	}
	if r.Models = models; err != nil {
		return r, err
	}
	parts := slices.DeleteFunc(slices.Clone(accessFiles), func(name string) bool { return !staged.has(name) })
	for _, name := range models {
		parts = append(parts, filepath.Join("models", name))
	}
	if staged.has(journalFile) {
		parts = append(parts, journalFile)
	}
	if taken := slices.DeleteFunc(slices.Clone(parts), func(name string) bool { return !f.has(name) }); len(taken) > 0 && !overwrite {
		return r, fmt.Errorf("%s holds a state already: %w", f, Overwritten(taken))
	}
	if err := staged.KeepNewerAlerts(models, f); err != nil {
		return r, err
	}
	return r, f.swapIn(staged, parts)
}

func (f Folder) has(name string) bool {
	_, err := os.Lstat(f.path(name))
	return err == nil
}

// swapIn only renames, and moves the old parts into staged, so that it can go back if a part will not move.
func (f Folder) swapIn(staged Folder, parts []string) error {
	var moves []move
	for i, name := range parts {
		// The journal comes last and is replaced in one step, so that no crash leaves the folder without its revocations.
		if f.has(name) && name != journalFile {
			moves = append(moves, move{f.path(name), staged.path(fmt.Sprint("replaced-", i))})
		}
		moves = append(moves, move{staged.path(name), f.path(name)})
	}
	wasWhole := !f.has(swapping)
	if err := errors.Join(makeDir(f.path("models")), replaceFile(f.path(swapping), nil)); err != nil {
		return err
	}
	for i, m := range moves {
		if err := os.Rename(m.from, m.to); err != nil {
			if failed := undo(moves[:i]); failed != nil || !wasWhole {
				return errors.Join(err, failed)
			}
			return errors.Join(fmt.Errorf("the backup cannot be moved into place, so nothing was changed: %w", err), f.markWhole())
		}
	}
	for _, name := range append(parts, "models") {
		if err := errors.Join(f.handOver(name), syncTree(f.path(name))); err != nil {
			return err
		}
	}
	return f.markWhole()
}

type move struct{ from, to string }

func undo(moves []move) (err error) {
	for _, m := range slices.Backward(moves) {
		err = errors.Join(err, os.Rename(m.to, m.from))
	}
	return err
}

// markWhole lets a daemon start again, once the moves would survive a power cut.
func (f Folder) markWhole() error {
	if err := errors.Join(syncDir(f.path("models")), syncDir(string(f))); err != nil {
		return err
	}
	return errors.Join(os.Remove(f.path(swapping)), syncDir(string(f)))
}

// handOver gives what root has restored to the folder's owner, who is the daemon's user.
func (f Folder) handOver(name string) error {
	info, err := os.Stat(string(f))
	if err != nil || os.Geteuid() != 0 {
		return err
	}
	root, err := os.OpenRoot(string(f)) // the owner's links lead nowhere else
	if err != nil {
		return err
	}
	defer root.Close()
	owner := info.Sys().(*syscall.Stat_t)
	return fs.WalkDir(root.FS(), name, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return root.Lchown(path, int(owner.Uid), int(owner.Gid))
	})
}
