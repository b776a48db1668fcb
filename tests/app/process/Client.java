import java.io.ByteArrayInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpRequest.BodyPublishers;
import java.net.http.HttpResponse.BodyHandlers;
import java.util.List;

/** Posts a body to a URL with Java's default client: with a fixed length, chunked, and with a fixed length again. */
class Client {
    public static void main(String[] arguments) throws Exception {
        var client = HttpClient.newHttpClient();
        var fixedLength = BodyPublishers.ofString(arguments[1]);
        var chunked = BodyPublishers.ofInputStream(() -> new ByteArrayInputStream(arguments[1].getBytes()));
        for (var body : List.of(fixedLength, chunked, fixedLength)) {
            var request = HttpRequest.newBuilder(URI.create(arguments[0])).POST(body).build();
            var response = client.send(request, BodyHandlers.ofString());
            System.out.println(response.statusCode() + " " + response.body());
        }
    }
}
