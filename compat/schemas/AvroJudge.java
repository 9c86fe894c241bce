import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.avro.NameValidator;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/**
 * Reads a JSON list of schema texts. For each it prints Avro's own text, or null if Avro refuses
 * it, and the conflicts that it has as a reader of the schema before it.
 */
public class AvroJudge {
    public static void main(String[] arguments) throws Exception {
        ObjectMapper json = new ObjectMapper();
        ArrayNode verdicts = json.createArrayNode();
        Schema previous = null;
        for (JsonNode text : json.readTree(System.in)) {
            ObjectNode verdict = verdicts.addObject().putNull("text");
            ArrayNode conflicts = verdict.putArray("conflicts");
            Schema schema;
            try {
                schema = new Schema.Parser(NameValidator.STRICT_VALIDATOR).parse(text.asText());
                verdict.put("text", schema.toString());
            } catch (RuntimeException refusal) {
                continue;
            }
            if (previous != null) {
                var result = SchemaCompatibility.checkReaderWriterCompatibility(schema, previous);
                for (var conflict : result.getResult().getIncompatibilities()) {
                    conflicts.addArray()
                        .add(conflict.getType().name())
                        .add(conflict.getMessage())
                        .add(conflict.getLocation());
                }
            }
            previous = schema;
        }
        json.writeValue(System.out, verdicts);
    }
}
