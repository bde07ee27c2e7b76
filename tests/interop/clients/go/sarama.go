package main

import (
	"context"
	"errors"

	"github.com/IBM/sarama"
)

type saramaGo struct{}

func (saramaGo) produce(bootstrap, topic, codec string, records []record) error {
	config := sarama.NewConfig()
	config.Producer.Return.Successes = true
	if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
		return err
	}
	producer, err := sarama.NewSyncProducer([]string{bootstrap}, config)
	if err != nil {
		return err
	}
	var messages []*sarama.ProducerMessage
	for _, each := range records {
		key, value := sarama.ByteEncoder(each.key), sarama.ByteEncoder(each.value)
		messages = append(messages, &sarama.ProducerMessage{Topic: topic, Key: key, Value: value})
	}
	return errors.Join(producer.SendMessages(messages), producer.Close())
}

func (handler saramaGo) consume(ctx context.Context, bootstrap, topic, group string) error {
	config := sarama.NewConfig()
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	config.Consumer.Group.Heartbeat.Interval = heartbeat
	consumer, err := sarama.NewConsumerGroup([]string{bootstrap}, group, config)
	if err != nil {
		return err
	}
	// Consume returns at each rebalance.
	for err == nil && ctx.Err() == nil {
		err = consumer.Consume(ctx, []string{topic}, handler)
	}
	return errors.Join(err, consumer.Close())
}

func (saramaGo) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (saramaGo) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (saramaGo) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for message := range claim.Messages() {
		session.MarkMessage(message, "")
		show(message.Key, message.Value)
	}
	return nil
}
