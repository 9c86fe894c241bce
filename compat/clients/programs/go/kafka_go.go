package main

import (
	"context"
	"log"

	"github.com/segmentio/kafka-go"
)

func kafkaGoProduce(given options) {
	writer := &kafka.Writer{
		Addr:        kafka.TCP(given.Bootstrap),
		Topic:       given.Topic,
		ErrorLogger: log.Default(),
	}
	if given.Codec != "" {
		check(writer.Compression.UnmarshalText([]byte(given.Codec)))
	}
	serveCommands(func(next command) error {
		var messages []kafka.Message
		for _, each := range next.Records {
			message := kafka.Message{Key: bytesOf(each.Key), Value: bytesOf(each.Value)}
			for name, value := range each.Headers {
				message.Headers = append(message.Headers, kafka.Header{Key: name, Value: []byte(value)})
			}
			messages = append(messages, message)
		}
		return writer.WriteMessages(context.Background(), messages...)
	})
	check(writer.Close())
}

func kafkaGoConsume(given options) {
	config := kafka.ReaderConfig{
		Brokers:     []string{given.Bootstrap},
		Topic:       given.Topic,
		GroupID:     given.Group,
		ErrorLogger: log.Default(),
	}
	if given.ReadCommitted {
		config.IsolationLevel = kafka.ReadCommitted
	}
	reader := kafka.NewReader(config)
	for ctx := untilInputEnds(); ctx.Err() == nil; {
		message, err := reader.ReadMessage(ctx)
		if err == nil {
			read := newRecord(int32(message.Partition), message.Offset, message.Key, message.Value)
			for _, header := range message.Headers {
				read.Headers[header.Key] = string(header.Value)
			}
			report(read)
		} else if ctx.Err() == nil {
			reportError(err)
		}
	}
	check(reader.Close())
}
