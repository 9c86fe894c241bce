// Usage: clients.js URL ACTION [ARGUMENT AS JSON]. It prints the action's result as JSON.
const Module = require("node:module");
const confluent = require("@confluentinc/schemaregistry");
const kafkajs = require("@kafkajs/confluent-schema-registry");

const [url, action, argument] = process.argv.slice(2);
const client = new confluent.SchemaRegistryClient({ baseURLs: [url] });
const VALUE = confluent.SerdeType.VALUE;
const inPackage = (path) => require(`@confluentinc/schemaregistry/dist/${path}`);
const withTextForLongs = (_, value) => (typeof value === "bigint" ? String(value) : value);

const SERDES = {
  AVRO: [confluent.AvroSerializer, confluent.AvroDeserializer],
  JSON: [confluent.JsonSerializer, confluent.JsonDeserializer],
  PROTOBUF: [confluent.ProtobufSerializer, confluent.ProtobufDeserializer],
};

function decode(type, topic, bytes) {
  // A new client, so that the schema comes from the registry and not from a cache.
  const reader = new confluent.SchemaRegistryClient({ baseURLs: [url] });
  return new SERDES[type][1](reader, VALUE, {}).deserialize(topic, bytes);
}

async function confluentEncode({ type, topic, schema, value }) {
  await client.register(`${topic}-value`, { schemaType: type, schema }, false);
  const serializer = new SERDES[type][0](client, VALUE, { useLatestVersion: true });
  return (await serializer.serialize(topic, value)).toString("hex");
}

// The serializer registers a generated message's file, and each file that it imports.
async function confluentEncodeGenerated({ topic }) {
  const { create } = require("@bufbuild/protobuf");
  const { DependencyMessageSchema } = inPackage("test/serde/test/dep_pb");
  const serializer = new confluent.ProtobufSerializer(client, VALUE, { autoRegisterSchemas: true });
  serializer.registry.add(DependencyMessageSchema);
  const message = create(DependencyMessageSchema, {
    isActive: true,
    testMesssage: { testString: "inner" },
  });
  return (await serializer.serialize(topic, message)).toString("hex");
}

async function kafkajsEncode({ type, topic, schema, value }) {
  const registry = new kafkajs.SchemaRegistry({ host: url });
  const subject = `${topic}-value`;
  const { id } = await registry.register({ type, schema }, { subject, compatibility: "FULL" });
  const found = await registry.getRegistryIdBySchema(subject, { type, schema });
  const latest = await registry.getLatestSchemaId(subject);
  return { ids: [id, found, latest], hex: (await registry.encode(id, value)).toString("hex") };
}

const ACTIONS = {
  confluentEncode,
  confluentEncodeGenerated,
  confluentDecode: ({ type, topic, hex }) => decode(type, topic, Buffer.from(hex, "hex")),
  kafkajsEncode,
  kafkajsDecode: ({ hex }) =>
    new kafkajs.SchemaRegistry({ host: url }).decode(Buffer.from(hex, "hex")),
};

// The package carries its own tests against a real registry. Node's runner stands in for Jest.
function runConfluentSuite() {
  const globals = { ...require("node:test"), expect: require("expect").expect };
  const original = Module.prototype.require;
  Module.prototype.require = function (name) {
    return name === "@jest/globals" ? globals : original.call(this, name);
  };
  inPackage("test/test-constants").clientConfig.baseURLs = [url];
  inPackage("e2e/schemaregistry-client.spec");
}

if (action === "confluentSuite") {
  runConfluentSuite();
} else {
  ACTIONS[action](JSON.parse(argument)).then((result) => {
    console.log(JSON.stringify(result, withTextForLongs));
  });
}
