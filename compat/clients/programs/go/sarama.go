package main

import (
	"log"
	"os"

	"github.com/IBM/sarama"
)

func saramaConfig(given options) *sarama.Config {
	sarama.Logger = log.New(os.Stderr, "", log.Lmicroseconds)
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true // A SyncProducer requires it.
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	if given.Codec != "" {
		check(config.Producer.Compression.UnmarshalText([]byte(given.Codec)))
	}
	if given.TransactionalID != "" {
		config.Producer.Transaction.ID = given.TransactionalID
		// sarama refuses a transactional id without these three.
		config.Producer.Idempotent = true
		config.Producer.RequiredAcks = sarama.WaitForAll
		config.Net.MaxOpenRequests = 1
		config.Consumer.Offsets.AutoCommit.Enable = false
	}
	if given.ReadCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	return config
}

func saramaMessage(topic string, from record) *sarama.ProducerMessage {
	message := &sarama.ProducerMessage{
		Topic: topic,
		Key:   sarama.ByteEncoder(bytesOf(from.Key)),
		Value: sarama.ByteEncoder(bytesOf(from.Value)),
	}
	for name, value := range from.Headers {
		header := sarama.RecordHeader{Key: []byte(name), Value: []byte(value)}
		message.Headers = append(message.Headers, header)
	}
	return message
}

func saramaRecord(from *sarama.ConsumerMessage) record {
	read := newRecord(from.Partition, from.Offset, from.Key, from.Value)
	for _, header := range from.Headers {
		read.Headers[string(header.Key)] = string(header.Value)
	}
	return read
}

func saramaProduce(given options) {
	producer := must(sarama.NewSyncProducer([]string{given.Bootstrap}, saramaConfig(given)))
	serveCommands(func(next command) error {
		var messages []*sarama.ProducerMessage
		for _, each := range next.Records {
			messages = append(messages, saramaMessage(given.Topic, each))
		}
		if !producer.IsTransactional() {
			return producer.SendMessages(messages)
		}
		check(producer.BeginTxn())
		check(producer.SendMessages(messages))
		if next.Abort {
			return producer.AbortTxn()
		}
		return producer.CommitTxn()
	})
	check(producer.Close())
}

type saramaHandler func(sarama.ConsumerGroupSession, *sarama.ConsumerMessage)

func (saramaHandler) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaHandler) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (handle saramaHandler) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		handle(session, message)
	}
	return nil
}

func saramaJoin(given options, handler saramaHandler) {
	group := must(sarama.NewConsumerGroup([]string{given.Bootstrap}, given.Group, saramaConfig(given)))
	// Consume returns at each rebalance.
	for ctx := untilInputEnds(); ctx.Err() == nil; {
		if err := group.Consume(ctx, []string{given.Topic}, handler); err != nil && ctx.Err() == nil {
			reportError(err)
		}
	}
	check(group.Close())
}

func saramaConsume(given options) {
	saramaJoin(given, func(session sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
		session.MarkMessage(message, "")
		report(saramaRecord(message))
	})
}

func saramaCopy(given options) {
	producer := must(sarama.NewSyncProducer([]string{given.Bootstrap}, saramaConfig(given)))
	saramaJoin(given, func(_ sarama.ConsumerGroupSession, message *sarama.ConsumerMessage) {
		read := saramaRecord(message)
		check(producer.BeginTxn())
		check(producer.SendMessages([]*sarama.ProducerMessage{saramaMessage(given.Target, read)}))
		check(producer.AddMessageToTxn(message, given.Group, nil))
		check(producer.CommitTxn())
		report(read)
	})
	check(producer.Close())
}
