package publish

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/pushka-sidecar/pushka/internal/kafka/producer"
	"github.com/pushka-sidecar/pushka/internal/record"
)

// Values of Input.Format.
const (
	// Lines has a value on each line.
	Lines = "lines"
	// JSONLines has a record on each line, as a batch has them.
	JSONLines = "json"
	// Raw is one value.
	Raw = "raw"
)

const (
	// maxInput bounds one line, or raw input. Brokers take no larger request by default.
	maxInput = 100 << 20
	// readSize is how much is read, and so how much is sent, at once.
	readSize = 1 << 20
)

var errLongInput = fmt.Errorf("the record is longer than %d MiB", maxInput>>20)

// Input says how to make records of a stream of bytes.
type Input struct {
	Format string
	Topic  string
	// KeySeparator, if set, parts the key from the value in Lines.
	KeySeparator string
	// Key is for records that have none, and Headers are added to every record.
	Key     []byte
	Headers []record.Header
}

// Position says where a line's record was written.
type Position struct {
	Line      int   `json:"line"`
	Partition int32 `json:"partition"`
	Offset    int64 `json:"offset"`
}

// chunk is the records that were read together, and the error that ended the reading, if any.
type chunk struct {
	records []producer.Record
	lines   []int
	err     error
}

// Copy publishes all of r, and reports each confirmed record. It stops at the first line that is bad or
// is not confirmed; every line before that one has been written. If Copy ends before r does, one read of
// r may be left waiting.
func (in *Input) Copy(ctx context.Context, p *producer.Producer, r io.Reader, confirmed func(Position)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	chunks := make(chan chunk)
	go func() {
		defer close(chunks)
		in.read(r, func(c chunk) bool {
			select {
			case chunks <- c:
				return true
			case <-ctx.Done():
				return false
			}
		})
	}()
	for {
		select {
		case <-ctx.Done():
			return fmt.Errorf("stopped before the end of the input: %w", ctx.Err())
		case c, more := <-chunks:
			if !more {
				return ctx.Err()
			}
			if err := c.send(ctx, p, confirmed); err != nil {
				return err
			}
		}
	}
}

func (c *chunk) send(ctx context.Context, p *producer.Producer, confirmed func(Position)) error {
	if len(c.records) == 0 {
		return c.err
	}
	results, err := p.Send(ctx, c.records)
	if err != nil {
		return fmt.Errorf("lines %d to %d were not confirmed: %w", c.lines[0], c.lines[len(c.lines)-1], err)
	}
	for i, result := range results {
		if result.Err == nil {
			confirmed(Position{Line: c.lines[i], Partition: result.Partition, Offset: result.Offset})
		}
	}
	if first, failed := producer.Failures(results); failed > 0 {
		return fmt.Errorf("line %d was not confirmed: %w", c.lines[first], results[first].Err)
	}
	return c.err
}

// read passes on chunks until the input ends or emit returns false. Lines never wait for more input,
// so that a slow pipe's records go out as they come.
func (in *Input) read(r io.Reader, emit func(chunk) bool) {
	reader := bufio.NewReaderSize(r, readSize)
	var c chunk
	for line := 1; ; line++ {
		data, err := in.next(reader)
		if errors.Is(err, io.EOF) {
			emit(c)
			return
		}
		if err == nil && (len(data) > 0 || in.Format == Raw) {
			err = c.add(in, data, line)
		}
		if err != nil {
			c.err = fmt.Errorf("line %d: %w", line, err)
		}
		if err != nil || in.Format == Raw {
			emit(c)
			return
		}
		if ahead, _ := reader.Peek(reader.Buffered()); len(c.records) == maxRecords || bytes.IndexByte(ahead, '\n') < 0 {
			if !emit(c) {
				return
			}
			c = chunk{}
		}
	}
}

// next returns one record's text, in bytes of its own that are never nil.
func (in *Input) next(reader *bufio.Reader) ([]byte, error) {
	data := []byte{}
	for {
		part, err := reader.ReadSlice('\n')
		if data = append(data, part...); len(data) > maxInput {
			return nil, errLongInput
		}
		ended := errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, bufio.ErrBufferFull), err == nil && in.Format == Raw:
		case ended && in.Format == Raw:
			return data, nil
		case err == nil, ended && len(data) > 0:
			return bytes.TrimSuffix(bytes.TrimSuffix(data, []byte("\n")), []byte("\r")), nil
		default:
			return nil, err
		}
	}
}

func (c *chunk) add(in *Input, data []byte, line int) (err error) {
	r := producer.Record{Value: data}
	switch {
	case in.Format == JSONLines:
		if r, err = parseRecord(data); err != nil {
			return err
		}
	case in.KeySeparator != "":
		var found bool
		if r.Key, r.Value, found = bytes.Cut(data, []byte(in.KeySeparator)); !found {
			return fmt.Errorf("it has no key separator %q", in.KeySeparator)
		}
	}
	if r.Key == nil {
		r.Key = in.Key
	}
	r.Topic, r.Headers = in.Topic, append(r.Headers, in.Headers...)
	if err := check(&r); err != nil {
		return err
	}
	c.records, c.lines = append(c.records, r), append(c.lines, line)
	return nil
}
