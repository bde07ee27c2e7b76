package main

import (
	"context"
	"errors"
	"time"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct{}

func (kafkaGo) produce(bootstrap, topic, codec string, records []record) error {
	writer := kafka.Writer{
		Addr:         kafka.TCP(bootstrap),
		Topic:        topic,
		Balancer:     &kafka.Hash{},
		RequiredAcks: kafka.RequireAll,
		BatchTimeout: 20 * time.Millisecond,
	}
	if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	var messages []kafka.Message
	for _, each := range records {
		messages = append(messages, kafka.Message{Key: each.key, Value: each.value})
	}
	return errors.Join(writer.WriteMessages(context.Background(), messages...), writer.Close())
}

func (kafkaGo) consume(ctx context.Context, bootstrap, topic, group string) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers:           []string{bootstrap},
		Topic:             topic,
		GroupID:           group,
		HeartbeatInterval: heartbeat,
		MaxWait:           time.Second,
	})
	for {
		message, err := reader.FetchMessage(ctx)
		if ctx.Err() != nil {
			return reader.Close()
		}
		if err == nil {
			err = reader.CommitMessages(context.Background(), message)
		}
		if err != nil {
			return err
		}
		show(message.Key, message.Value)
	}
}
