#include "train/formats/omissions.hpp"

#include "opdock/error.hpp"

namespace opdock::train {
namespace {

struct Wording {
  const char* one;
  const char* several;
  const char* effect;
};

// In the order of Omission.
constexpr Wording kWordings[] = {
    {"unknown category", "unknown categories", "a category that training never saw gives no id"},
    {"unknown token", "unknown tokens", "all tokens that training never saw count as the same"},
    {"unknown id", "unknown ids", "an id beyond those of training is left out"},
    {"unknown index", "unknown indices", "an index beyond those of training is left out"},
    {"cut sequence", "cut sequences", "what goes beyond 'max_length' is left out"},
    {"row above the header", "rows above the header", "such a row is skipped"},
    {"line that names the columns", "lines that name the columns", "such a line is skipped"},
    {"record whose quotes join lines that look like rows",
     "records whose quotes join lines that look like rows",
     "the data's key 'quotes' tells whether quotes enclose cells (true) or are text (false)"},
    {"blank line", "blank lines", "a blank line is no row, and gets no prediction"},
    {"row of empty cells", "rows of empty cells", "such a row is skipped"},
    {"row of empty cells", "rows of empty cells",
     "its prediction is left empty, as a dense feature has no key 'missing'"},
};
static_assert(std::size(kWordings) == static_cast<size_t>(Omission::unpredicted_row) + 1);

}  // namespace

std::vector<std::string> Omissions::warnings(
    const std::string& path, const char* where,
    host::FunctionRef<std::string(size_t input)> describe) const {
  std::vector<std::string> warnings;
  for (const auto& [key, count] : counts_) {
    const Wording& wording = kWordings[static_cast<size_t>(key.second)];
    const bool is_one = count.times == 1;
    warnings.push_back(concat(path, key.first == kWholeFile ? "" : ": " + describe(key.first),
                              " has ", count.times, " ", is_one ? wording.one : wording.several,
                              is_one ? ", " : ", the first ", where, " ", count.first_line, "; ",
                              wording.effect));
  }
  return warnings;
}

}  // namespace opdock::train
