// One program for sarama, kafka-go and franz-go. compat/clients/driven.py describes its input and output.
package main

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"os"
	"sync"
)

type options struct {
	Client          string `json:"client"`
	Role            string `json:"role"`
	Bootstrap       string `json:"bootstrap"`
	Topic           string `json:"topic"`
	Group           string `json:"group"`
	Codec           string `json:"codec"`
	TransactionalID string `json:"transactional_id"`
	ReadCommitted   bool   `json:"read_committed"`
	Target          string `json:"target"`
}

type record struct {
	Partition int32             `json:"partition"`
	Offset    int64             `json:"offset"`
	Key       *string           `json:"key"`
	Value     *string           `json:"value"`
	Headers   map[string]string `json:"headers"`
}

type command struct {
	Records []record `json:"records"`
	Abort   bool     `json:"abort"`
}

// Each role returns when standard input ends.
var roles = map[string]map[string]func(options){
	"sarama":   {"produce": saramaProduce, "consume": saramaConsume, "copy": saramaCopy},
	"kafka-go": {"produce": kafkaGoProduce, "consume": kafkaGoConsume},
	"franz-go": {"produce": franzProduce, "consume": franzConsume, "copy": franzCopy},
}

func main() {
	var given options
	check(json.Unmarshal([]byte(os.Args[1]), &given))
	roles[given.Client][given.Role](given)
}

func serveCommands(send func(command) error) {
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var next command
		check(input.Decode(&next))
		if err := send(next); err != nil {
			reportError(err)
		} else {
			report(map[string]int{"sent": len(next.Records)})
		}
	}
}

func untilInputEnds() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	return ctx
}

var output sync.Mutex

func report(line any) {
	output.Lock()
	defer output.Unlock()
	check(json.NewEncoder(os.Stdout).Encode(line))
}

func reportError(err error) {
	report(map[string]string{"error": err.Error()})
}

func newRecord(partition int32, offset int64, key, value []byte) record {
	return record{partition, offset, textOf(key), textOf(value), map[string]string{}}
}

func textOf(data []byte) *string {
	if data == nil {
		return nil
	}
	text := string(data)
	return &text
}

func bytesOf(text *string) []byte {
	if text == nil {
		return nil
	}
	return []byte(*text)
}

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
