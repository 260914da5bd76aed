package main

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/robustgd/robustgd/internal/admin"
	"github.com/robustgd/robustgd/transport"
)

const (
	maxUserFile   = 32 << 20
	mistakesShown = 20
)

// columns are those of a file of users, in the order that they have without a header.
var columns = []string{"name", "role", "model", "password"}

// headings maps the letters of a header's cell to a column.
var headings = map[string]string{
	"name": "name", "names": "name", "clientname": "name", "username": "name", "devicename": "name",
	"role": "role", "model": "model", "models": "model",
	"password": "password", "passwords": "password", "factorypassword": "password", "devicepassword": "password", "mqttpassword": "password",
}

// otherNameHeadings head the names where no column is called so.
var otherNameHeadings = []string{"client", "clients", "user", "users", "device", "devices", "id", "clientid", "deviceid", "serial", "serialnumber"}

// likePassword matches the heading of a column that may hold the devices' passwords, or some others.
var likePassword = regexp.MustCompile(`(?i)passw|secret|\b(pass|pwd?)\b`)

// Three kinds of line start with # and are no comment: a header whose first column numbers the rows, a formula that
// failed, and a row whose first cell is free text, such as a password.
var (
	numberHeading = regexp.MustCompile(`(?m)^#([,;]\w)`)
	failedFormula = regexp.MustCompile(`^#(N/A|NAME\?|(REF|VALUE|DIV/0|NUM)!)`)
	likeRow       = regexp.MustCompile(`^#\S.*[,;\t|]`)
)

// row is a line that has something on it, with its cells trimmed.
type row struct {
	line  int
	cells []string
}

// readUsers reads a list of names, or a table with a row for each user.
func readUsers(path string) ([]newcomer, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	text = numberHeading.ReplaceAllString(text, `"#"$1`)
	rows, err := splitRows(text)
	if err != nil {
		return nil, err
	}
	header, rows, err := cutHeader(rows)
	if err == nil {
		err = checkComments(text, header)
	}
	if err != nil {
		return nil, err
	}
	if len(rows) == 0 || len(rows) > admin.MaxBatch {
		return nil, fmt.Errorf("it has %d users, and must have 1 to %d", len(rows), admin.MaxBatch)
	}
	return usersOf(header, rows)
}

// usersOf reports the mistakes of all rows together, so that a sheet can be corrected in one go.
func usersOf(header []string, rows []row) ([]newcomer, error) {
	var mistakes []string
	users, lines, passwords := make([]newcomer, len(rows)), map[string]int{}, newPasswordJudge()
	for i, r := range rows {
		u, err := r.user(header)
		if first, repeated := lines[strings.ToLower(u.Name)]; err == nil && repeated {
			err = fmt.Errorf("%s is on line %d too", u.Name, first)
		}
		if err == nil && u.password != "" {
			err = passwords.judge(u.Name, u.password)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Sprintf("line %d: %v", r.line, err))
		}
		users[i], lines[strings.ToLower(u.Name)] = u, r.line
	}
	switch n := len(mistakes); {
	case n == 0:
		return users, nil
	case n == 1:
		return nil, errors.New(mistakes[0])
	case n > mistakesShown:
		mistakes = append(mistakes[:mistakesShown], fmt.Sprintf("and %d more", n-mistakesShown))
	}
	return nil, errors.New("these lines have mistakes:\n  " + strings.Join(mistakes, "\n  "))
}

func readText(path string) (string, error) {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return "", err
		}
		defer file.Close()
	}
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, textunicode.BOMOverride(textunicode.UTF8.NewDecoder())), maxUserFile+1))
	switch {
	case len(data) > maxUserFile:
		return "", fmt.Errorf("it is larger than %d MiB", maxUserFile>>20)
	case bytes.IndexByte(data, 0) >= 0:
		return "", errors.New(`it is not text; save a workbook as "CSV UTF-8"`)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), err
}

// splitRows takes the separator that gives a header the most columns. Without a header, it takes the commonest.
func splitRows(text string) (best []row, err error) {
	mostColumns, mostUses := -1, -1
	for _, separator := range ",;\t|" {
		rows, failure := parseCSV(text, separator)
		found, uses := 0, strings.Count(text, string(separator))
		if at := headerAt(rows); at >= 0 {
			found = len(rows[at].cells)
		}
		if found > mostColumns || found == mostColumns && uses > mostUses {
			best, err, mostColumns, mostUses = rows, failure, found, uses
		}
	}
	return best, err
}

// parseCSV leaves out empty rows, comments and Excel's "sep=" line. Beside an error it returns the rows before it.
func parseCSV(text string, separator rune) (rows []row, err error) {
	reader := csv.NewReader(strings.NewReader(text))
	reader.Comma, reader.Comment, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, '#', -1, separator != '\t'
	for len(rows) <= 2*admin.MaxBatch {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return rows, err
		}
		for i, cell := range cells {
			cells[i] = strings.TrimFunc(cell, func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Cf, r) })
		}
		for len(cells) > 0 && cells[len(cells)-1] == "" {
			cells = cells[:len(cells)-1]
		}
		if line, _ := reader.FieldPos(0); len(cells) > 0 && !strings.HasPrefix(cells[0], "sep=") {
			rows = append(rows, row{line, cells})
		}
	}
	return rows, nil
}

// checkComments refuses a line that was passed over as a comment, but may be a user.
func checkComments(text string, header []string) error {
	for i, line := range strings.Split(text, "\n") {
		if failedFormula.MatchString(line) || header[0] != "name" && likeRow.MatchString(line) {
			return fmt.Errorf("line %d could be a user or a comment: put its first cell in quotes, or a space after the #", i+1)
		}
	}
	return nil
}

// asHeader returns the column that each cell would head, or "".
func (r row) asHeader() []string {
	header, other := make([]string, len(r.cells)), -1
	for i, cell := range r.cells {
		letters := strings.ToLower(strings.Join(strings.FieldsFunc(cell, func(r rune) bool { return strings.ContainsRune(" _-*:", r) }), ""))
		if header[i] = headings[letters]; other < 0 && slices.Contains(otherNameHeadings, letters) {
			other = i
		}
	}
	// "client" is also a role, so beside other cells it heads a column only if one of them does too.
	isRole := other > 0 && slices.Contains(transport.Roles, transport.Role(strings.ToLower(r.cells[other]))) && strings.Join(header, "") == ""
	if other >= 0 && !isRole && !slices.Contains(header, "name") {
		header[other] = "name"
	}
	return header
}

// headerAt looks among the first rows, since a sheet may have a title. It prefers the row with the most headings.
func headerAt(rows []row) int {
	at, most := -1, 0
	for i, r := range rows[:min(len(rows), 10)] {
		if header := slices.DeleteFunc(r.asHeader(), func(c string) bool { return c == "" }); slices.Contains(header, "name") && len(header) > most {
			at, most = i, len(header)
		}
	}
	return at
}

// cutHeader returns the column of each cell, and the rows of users.
func cutHeader(rows []row) (header []string, users []row, err error) {
	at := headerAt(rows)
	if at < 0 {
		return columns, rows, nil
	}
	top := rows[at]
	for _, r := range rows[:at] {
		if transport.ValidName(r.cells[0]) && len(r.cells) >= len(top.cells) {
			return nil, nil, fmt.Errorf("line %d could be a user or a title, since line %d looks like a header: put the header first", r.line, top.line)
		}
	}
	header = top.asHeader()
	for i, column := range header {
		switch {
		case column != "" && slices.Index(header, column) < i:
			return nil, nil, fmt.Errorf("line %d: two columns give the %s", top.line, column)
		case column == "" && likePassword.MatchString(top.cells[i]) && !slices.Contains(header, "password"):
			// To ignore it would lock out devices that have their passwords already.
			return nil, nil, fmt.Errorf(`line %d: if the column %.40q has the passwords to log in with, head it "password"; if not, remove it`, top.line, top.cells[i])
		case column == "" && top.cells[i] != "":
			fmt.Fprintf(os.Stderr, "robustgd: the column %.40q is none of %s, and is ignored\n", top.cells[i], strings.Join(columns, ", "))
		}
	}
	return header, slices.DeleteFunc(rows[at+1:], func(r row) bool { return slices.Equal(r.cells, top.cells) }), nil
}

// user quotes no cell but a name, since a password may have slipped into any other.
func (r row) user(header []string) (u newcomer, err error) {
	cell := func(column string) string {
		if i := slices.Index(header, column); i >= 0 && i < len(r.cells) {
			return r.cells[i]
		}
		return ""
	}
	u.Line, u.Name, u.Role, u.password = r.line, cell("name"), transport.Role(strings.ToLower(cell("role"))), cell("password")
	if models := strings.FieldsFunc(cell("model"), func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",;|", r) }); len(models) > 0 {
		u.Models = models
	}
	switch {
	case len(r.cells) > len(header):
		err = fmt.Errorf("it has %d cells, for %d columns; put quotes round a cell that holds the separator", len(r.cells), len(header))
	case !transport.ValidName(u.Name):
		err = fmt.Errorf("the name %.24q is not %s", u.Name, transport.NameRule)
	case strings.EqualFold(u.Name, "total"):
		err = errors.New("it looks like a sheet's total, not a user: remove it")
	case u.Role != "" && !slices.Contains(transport.Roles, u.Role):
		err = fmt.Errorf("the role is none of %v; a header such as %q says which column is which", transport.Roles, strings.Join(columns, ","))
	}
	return u, err
}
