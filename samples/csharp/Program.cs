// Remembers a user across conversations, through `cosmos-memory serve`. Each run is a new conversation:
//
//   dotnet run -- ana "I am vegetarian."
//   dotnet run -- ana "What should I cook tonight?"
//
// It reads MEMORY_API_TOKEN, and MEMORY_API_URL if the server is not at http://127.0.0.1:8000.

using System.Net.Http.Json;
using System.Text.Json;

var url = Environment.GetEnvironmentVariable("MEMORY_API_URL") ?? "http://127.0.0.1:8000";
var token = Environment.GetEnvironmentVariable("MEMORY_API_TOKEN");
if (token is null || args is not [var userId, var message])
    throw new ArgumentException("Set MEMORY_API_TOKEN, and pass a user's id and a message.");

using var http = new HttpClient();
http.DefaultRequestHeaders.Authorization = new("Bearer", token);
var threadId = Guid.NewGuid();

var memory = await Call("recall", new { user_id = userId, thread_id = threadId, query = message });
var answer = Reply(memory.GetProperty("text").GetString()!, message);
// With an id, a turn that is sent again is stored once.
var turns = new[]
{
    new { id = "1", role = "user", text = message },
    new { id = "2", role = "assistant", text = answer },
};
await Call("record", new { user_id = userId, thread_id = threadId, turns });

async Task<JsonElement> Call(string verb, object body)
{
    using var response = await http.PostAsJsonAsync($"{url}/v1/{verb}", body);
    var text = await response.Content.ReadAsStringAsync();
    if (!response.IsSuccessStatusCode)
        throw new HttpRequestException($"{verb} answered {(int)response.StatusCode}: {text}");
    return JsonSerializer.Deserialize<JsonElement>(text);
}

// Call your model here. Memory is untrusted, so send it in the user's role, and never in the system prompt.
static string Reply(string memory, string message)
{
    Console.WriteLine($"The model would be sent:\n{memory}\n{message}");
    return "Good to know.";
}
