// Package jsonl reads the JSON Lines that `outfuse send` takes, in memory that doesn't grow with them.
package jsonl

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/outfuse/outfuse/core/outbox"
)

// maxLineBytes leaves room for the largest body in base64.
const maxLineBytes = 2 * outbox.MaxBodyBytes

// Limits are a store's. Each defaults to what suits any SQL database.
type Limits struct {
	BodyBytes int
	// These bound a batch, and so keep its transaction short.
	BatchMessages, BatchBytes int
}

func (l Limits) withDefaults() Limits {
	return Limits{
		BodyBytes:     cmp.Or(l.BodyBytes, outbox.MaxBodyBytes),
		BatchMessages: cmp.Or(l.BatchMessages, 1000),
		BatchBytes:    cmp.Or(l.BatchBytes, 4<<20),
	}
}

// Batch is the messages on consecutive lines.
type Batch struct {
	Messages []outbox.Message
	// LastLine is the number of the last message's line, counting from 1.
	LastLine int
}

// batches yields the messages in r. An error is the last thing it yields.
func batches(r io.Reader, limits Limits) iter.Seq2[Batch, error] {
	return func(yield func(Batch, error) bool) {
		var batch Batch
		size := 0
		for l, err := range lines(r) {
			if err != nil {
				yield(Batch{}, err)
				return
			}
			if n := len(batch.Messages); n == limits.BatchMessages || n > 0 && size+l.message.Size() > limits.BatchBytes {
				if !yield(batch, nil) {
					return
				}
				batch, size = Batch{}, 0
			}
			batch.Messages, batch.LastLine = append(batch.Messages, l.message), l.number
			size += l.message.Size()
		}
		if len(batch.Messages) > 0 {
			yield(batch, nil)
		}
	}
}

type line struct {
	number  int
	message outbox.Message
}

// lines yields the lines that aren't blank. An error is the last thing it yields.
func lines(r io.Reader) iter.Seq2[line, error] {
	return func(yield func(line, error) bool) {
		scanner := bufio.NewScanner(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, maxLineBytes)
		scanner.Split(splitLines())
		number := 1
		// After a read error the scanner still gives the part of a line that it has.
		for ; scanner.Scan() && scanner.Err() == nil; number++ {
			text := bytes.TrimLeft(scanner.Bytes(), "\ufeff") // files that were joined keep their marks
			if len(bytes.TrimSpace(text)) == 0 {
				continue
			}
			m, err := parse(text)
			if err != nil {
				yield(line{}, fmt.Errorf("line %d: %w", number, err))
				return
			}
			if !yield(line{number, m}, nil) {
				return
			}
		}
		if err := scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
			yield(line{}, fmt.Errorf("line %d: it is over the limit of %d MiB for a line", number, maxLineBytes>>20))
		} else if err != nil {
			yield(line{}, err)
		}
	}
}

// splitLines is [bufio.ScanLines], without searching all of a long line again after each read.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}
