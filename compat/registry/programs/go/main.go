// Goes through franz-go's registry client against the registry at the given URL, and prints what
// each call returned as one JSON object.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"github.com/twmb/franz-go/pkg/sr"
)

const (
	first    = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}]}`
	second   = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"note","type":"string","default":""}]}`
	breaking = `{"type":"record","name":"Order","fields":[{"name":"total","type":"long"}]}`
	referrer = `{"type":"record","name":"Shipment","fields":[{"name":"order","type":"Order"}]}`
)

var seen = map[string]any{}

// Keeps a call's result under a name, or the registry's error code if it was refused.
func note(name string) func(any, error) {
	return func(result any, err error) {
		var refusal *sr.ResponseError
		switch {
		case err == nil:
			seen[name] = result
		case errors.As(err, &refusal):
			seen[name] = map[string]int{"error": refusal.ErrorCode}
		default:
			seen[name] = map[string]string{"failure": err.Error()}
		}
	}
}

func level(results []sr.CompatibilityResult) (any, error) {
	return results[0].Level.String(), results[0].Err
}

func mode(results []sr.ModeResult) (any, error) {
	return results[0].Mode.String(), results[0].Err
}

func main() {
	client, err := sr.NewClient(sr.URLs(os.Args[1]))
	if err != nil {
		panic(err)
	}
	plain := context.Background()
	schemas(client, plain)
	settings(client, plain)
	deletions(client, plain)
	if err := json.NewEncoder(os.Stdout).Encode(seen); err != nil {
		panic(err)
	}
}

func schemas(client *sr.Client, plain context.Context) {
	note("types")(client.SupportedTypes(plain))
	created, err := client.CreateSchema(plain, "orders", sr.Schema{Schema: first})
	note("first")(created, err)
	note("second")(client.CreateSchema(plain, "orders", sr.Schema{Schema: second}))
	note("breaking")(client.CreateSchema(plain, "orders", sr.Schema{Schema: breaking}))
	note("check")(client.CheckCompatibility(sr.WithParams(plain, sr.Verbose), "orders", -1, sr.Schema{Schema: breaking}))
	note("lookup")(client.LookupSchema(plain, "orders", sr.Schema{Schema: first}))
	note("by id")(client.SchemaByID(plain, created.ID))
	note("text by id")(client.SchemaTextByID(plain, created.ID))
	note("by guid")(client.SchemaByGUID(plain, created.GUID))
	note("ids by guid")(client.SchemaIDsByGUID(plain, created.GUID))
	note("latest")(client.SchemaByVersion(plain, "orders", -1))
	note("versions")(client.SubjectVersions(plain, "orders"))
	references := []sr.SchemaReference{{Name: "Order", Subject: "orders", Version: 1}}
	note("referrer")(client.CreateSchema(plain, "ship/ments", sr.Schema{Schema: referrer, References: references}))
	note("referenced by")(client.SchemaReferences(plain, "orders", 1))
	note("json")(client.CreateSchema(plain, "json", sr.Schema{Schema: `{"type":"string"}`, Type: sr.TypeJSON}))
	note("protobuf")(client.CreateSchema(plain, "protobuf", sr.Schema{Schema: `syntax = "proto3"; message A { int32 a = 1; }`, Type: sr.TypeProtobuf}))
	note("subjects")(client.Subjects(plain))
	note("all")(client.AllSchemas(plain))
	note("in context")(client.CreateSchema(sr.InContext(plain, ".test"), "orders", sr.Schema{Schema: breaking}))
	note("contexts")(client.Contexts(plain))
}

func settings(client *sr.Client, plain context.Context) {
	note("default level")(level(client.Compatibility(plain)))
	note("unset level")(level(client.Compatibility(plain, "orders")))
	note("set level")(level(client.SetCompatibility(plain, sr.SetCompatibility{Level: sr.CompatFullTransitive}, "orders")))
	note("level")(level(client.Compatibility(plain, "orders")))
	note("reset level")(level(client.ResetCompatibility(plain, "orders")))
	note("default mode")(mode(client.Mode(plain)))
	note("set mode")(mode(client.SetMode(plain, sr.ModeImport, "old")))
	note("imported")(client.CreateSchemaWithIDAndVersion(plain, "old", sr.Schema{Schema: `"string"`}, 500, 7))
	note("reset mode")(mode(client.ResetMode(plain, "old")))
}

func deletions(client *sr.Client, plain context.Context) {
	note("delete referenced")(nil, client.DeleteSchema(plain, "orders", 1, sr.SoftDelete))
	note("hard before soft")(client.DeleteSubject(plain, "json", sr.HardDelete))
	note("soft")(client.DeleteSubject(plain, "json", sr.SoftDelete))
	note("deleted only")(client.Subjects(sr.WithParams(plain, sr.DeletedOnly)))
	note("hard")(client.DeleteSubject(plain, "json", sr.HardDelete))
	note("gone")(client.SubjectVersions(plain, "json"))
}
