// All that the CLI prints goes through here. Labels, names and paths are users' text, so whatever
// a terminal would obey, or can't decode, is shown as an escape.
#ifndef CLIENT_CLI_CONSOLE_H_
#define CLIENT_CLI_CONSOLE_H_

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace einloom {

// `text` with control characters, newlines among them, and invalid UTF-8 written as \xNN.
std::string EscapeControls(std::string_view text);

// To standard output at once, with a final newline. Throws Error if it can't be written.
void PrintLine(std::string_view line);
void PrintLines(std::string_view text);
// The same, but tabs, which assembly has, become spaces.
void PrintDump(std::string_view text);

// Keeps what `print` prints with those three on this thread from standard output.
std::vector<std::string> LinesPrintedBy(const std::function<void()>& print);

// To standard error, as "einloom: SEVERITY: MESSAGE". Thread-safe.
void PrintDiagnostic(std::string_view severity, std::string_view message);

// Whether standard error is a terminal that can redraw a line.
bool HasStatusLine();

// Replaces the terminal's last line. Empty text clears it.
void ShowStatus(std::string_view text);

}  // namespace einloom

#endif  // CLIENT_CLI_CONSOLE_H_
