package main

import (
	"context"
	"errors"
	"os"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var franzCodecs = map[string]kgo.CompressionCodec{
	"gzip":   kgo.GzipCompression(),
	"snappy": kgo.SnappyCompression(),
	"lz4":    kgo.Lz4Compression(),
	"zstd":   kgo.ZstdCompression(),
}

func franzOptions(given options) []kgo.Opt {
	chosen := []kgo.Opt{
		kgo.SeedBrokers(given.Bootstrap),
		kgo.WithLogger(kgo.BasicLogger(os.Stderr, kgo.LogLevelInfo, nil)),
	}
	if given.Codec != "" {
		chosen = append(chosen, kgo.ProducerBatchCompression(franzCodecs[given.Codec]))
	}
	if given.TransactionalID != "" {
		chosen = append(chosen, kgo.TransactionalID(given.TransactionalID))
	}
	if given.Group != "" {
		chosen = append(chosen, kgo.ConsumerGroup(given.Group), kgo.ConsumeTopics(given.Topic))
	}
	if given.ReadCommitted {
		chosen = append(chosen, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	return chosen
}

func franzMessage(topic string, from record) *kgo.Record {
	message := &kgo.Record{Topic: topic, Key: bytesOf(from.Key), Value: bytesOf(from.Value)}
	for name, value := range from.Headers {
		message.Headers = append(message.Headers, kgo.RecordHeader{Key: name, Value: []byte(value)})
	}
	return message
}

func franzRecord(from *kgo.Record) record {
	read := newRecord(from.Partition, from.Offset, from.Key, from.Value)
	for _, header := range from.Headers {
		read.Headers[header.Key] = string(header.Value)
	}
	return read
}

// franz-go stays with a topic's first id until the application purges the topic.
func franzMustPurge(err error) bool {
	return errors.Is(err, kerr.UnknownTopicID)
}

func franzProduce(given options) {
	ctx, client := context.Background(), must(kgo.NewClient(franzOptions(given)...))
	defer client.Close()
	serveCommands(func(next command) error {
		var messages []*kgo.Record
		for _, each := range next.Records {
			messages = append(messages, franzMessage(given.Topic, each))
		}
		if given.TransactionalID == "" {
			err := client.ProduceSync(ctx, messages...).FirstErr()
			if franzMustPurge(err) {
				client.PurgeTopicsFromClient(given.Topic)
			}
			return err
		}
		check(client.BeginTransaction())
		check(client.ProduceSync(ctx, messages...).FirstErr())
		return client.EndTransaction(ctx, kgo.TransactionEndTry(!next.Abort))
	})
}

func franzConsume(given options) {
	client := must(kgo.NewClient(franzOptions(given)...))
	defer client.Close()
	for ctx := untilInputEnds(); ctx.Err() == nil; {
		fetches := client.PollFetches(ctx)
		if fetches.NumRecords() > 0 {
			check(client.CommitUncommittedOffsets(ctx)) // The automatic commit would take five seconds.
		}
		fetches.EachRecord(func(each *kgo.Record) { report(franzRecord(each)) })
		if err := fetches.Err(); err != nil && ctx.Err() == nil {
			reportError(err)
			if franzMustPurge(err) {
				client.PurgeTopicsFromClient(given.Topic)
				client.AddConsumeTopics(given.Topic)
			}
		}
	}
}

func franzCopy(given options) {
	session := must(kgo.NewGroupTransactSession(franzOptions(given)...))
	defer session.Close()
	for ctx := untilInputEnds(); ; {
		fetches := session.PollFetches(ctx)
		if ctx.Err() != nil {
			return
		}
		check(fetches.Err())
		check(session.Begin())
		fetches.EachRecord(func(each *kgo.Record) {
			check(session.ProduceSync(ctx, franzMessage(given.Target, franzRecord(each))).FirstErr())
		})
		if must(session.End(ctx, kgo.TryCommit)) {
			fetches.EachRecord(func(each *kgo.Record) { report(franzRecord(each)) })
		}
	}
}
