// KafkaJS. compat/clients/driven.py describes this program's input and output.
const { once } = require("node:events");
const { createInterface } = require("node:readline");
const { CompressionTypes, Kafka } = require("kafkajs");

const given = JSON.parse(process.argv[2]);
const report = (line) => process.stdout.write(`${JSON.stringify(line)}\n`);
// KafkaJS logs to the console, and standard output is for the reports.
globalThis.console = new console.Console(process.stderr);
const kafka = new Kafka({ brokers: [given.bootstrap] });

async function connectProducer() {
  // What KafkaJS's manual requires for transactions.
  const transactional = {
    transactionalId: given.transactional_id,
    idempotent: true,
    maxInFlightRequests: 1,
  };
  const producer = kafka.producer(given.transactional_id ? transactional : {});
  await producer.connect();
  return producer;
}

async function produce() {
  const producer = await connectProducer();
  const compression = given.codec && CompressionTypes[given.codec.toUpperCase()];
  for await (const line of createInterface({ input: process.stdin })) {
    const { records, abort } = JSON.parse(line);
    try {
      const transaction = given.transactional_id && (await producer.transaction());
      await (transaction || producer).send({ topic: given.topic, messages: records, compression });
      if (transaction) await (abort ? transaction.abort() : transaction.commit());
      report({ sent: records.length });
    } catch (error) {
      report({ error: error.message });
    }
  }
  await producer.disconnect();
}

function recordOf({ partition, message }) {
  const headers = Object.entries(message.headers).map(([name, value]) => [name, `${value}`]);
  return {
    partition,
    offset: Number(message.offset),
    key: message.key && `${message.key}`,
    value: message.value && `${message.value}`,
    headers: Object.fromEntries(headers),
  };
}

async function join(runOptions) {
  const consumer = kafka.consumer({ groupId: given.group }); // It reads committed by default.
  consumer.on(consumer.events.CRASH, ({ payload }) => report({ error: payload.error.message }));
  await consumer.connect();
  await consumer.subscribe({ topics: [given.topic], fromBeginning: true });
  await consumer.run(runOptions);
  await once(process.stdin.resume(), "end");
  await consumer.disconnect();
}

function consume() {
  return join({ eachMessage: async (delivery) => report(recordOf(delivery)) });
}

async function copy() {
  const producer = await connectProducer();
  async function eachMessage(delivery) {
    const read = recordOf(delivery);
    const { key, value, partition, offset } = read;
    const transaction = await producer.transaction();
    await transaction.send({ topic: given.target, messages: [{ key, value }] });
    await transaction.sendOffsets({
      consumerGroupId: given.group,
      topics: [{ topic: given.topic, partitions: [{ partition, offset: `${offset + 1}` }] }],
    });
    await transaction.commit();
    report(read);
  }
  await join({ autoCommit: false, eachMessage });
  await producer.disconnect();
}

({ produce, consume, copy })[given.role]();
