package main

import (
	"io"
	"sync"
)

// sharedInput gives the whole of one input to each of many readers. It reads only what one asks for.
type sharedInput struct {
	source io.Reader
	// reading is held during a read of the source, and mu only briefly.
	reading, mu sync.Mutex
	data        []byte
	err         error
}

// inputCopy is one reader's way through a sharedInput.
type inputCopy struct {
	input  *sharedInput
	offset int
}

func (c *inputCopy) Read(buffer []byte) (int, error) {
	n, err := c.input.readFrom(buffer, c.offset)
	c.offset += n
	return n, err
}

func (s *sharedInput) readFrom(buffer []byte, offset int) (int, error) {
	if n, err := s.known(buffer, offset); n > 0 || err != nil {
		return n, err
	}
	s.reading.Lock()
	defer s.reading.Unlock()
	if n, err := s.known(buffer, offset); n > 0 || err != nil {
		return n, err
	}
	n, err := s.source.Read(buffer)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.data, s.err = append(s.data, buffer[:n]...), err
	return n, err
}

func (s *sharedInput) known(buffer []byte, offset int) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := copy(buffer, s.data[offset:]); n > 0 {
		return n, nil
	}
	return 0, s.err
}
