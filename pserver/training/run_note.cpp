#include "pserver/training/run_note.hpp"

#include "host/files/json.hpp"
#include "pserver/protocol/limits.hpp"

namespace opdock::pserver {
namespace {

constexpr uint64_t kTurnsOfGroup = uint64_t{1} << 48;

}  // namespace

std::string RunNote::text() const {
  return host::json_text(
      host::Json::object({{"first_step", first_step}, {"stride", stride}, {"recipe", recipe}}), -1);
}

RunNote RunNote::from(std::string_view text) {
  const host::Json document = host::parse_json(text);
  const host::JsonPath json(document);
  RunNote note{json["first_step"].integer(0), json["stride"].integer(1, kMaxWorkerGroups)};
  note.recipe = json["recipe"].text();
  return note;
}

uint64_t RunNote::turn_of(int64_t step) const {
  return 1 + step % stride * kTurnsOfGroup + step / stride;
}

int64_t RunNote::next_lacking(const TurnSet& turns, int64_t step) const {
  int64_t least = INT64_MAX;
  for (int64_t start = step; start < step + stride && start < least; ++start) {
    const uint64_t taken = turns.next_absent(turn_of(start)) - turn_of(start);
    least = std::min(least, start + static_cast<int64_t>(std::min(taken, kTurnsOfGroup)) * stride);
  }
  return least;
}

}  // namespace opdock::pserver
