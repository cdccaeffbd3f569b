// Joining, splitting, matching and normalizing UTF-8 strings.
#include <re2/re2.h>
#include <utf8proc.h>

#include <set>

#include "texts.hpp"

namespace opdock::extras {
namespace {

void join_strings(const RunContext& c) {
  c.write_strings(0, c.input(0).shape(),
                  [&](int64_t at) { return concat(c.input(0).text(at), c.input(1).text(at)); });
}

// The kernel takes two tensors of one shape.
void broadcast_strings(const Expansion& e) {
  if (e.flag("same_shape")) return;
  const auto spread = [&](int input) {
    return e.compute("Expand@2", {e.in(input), e.compute("Shape", {e.in(1 - input)})});
  };
  e.output(0, e.compute("StringConcat@2", {spread(0), spread(1)}, {{"same_shape", 1}}));
}

class StringSplit {
 public:
  explicit StringSplit(const KernelSetup& setup)
      : delimiter_(setup.text("delimiter")), most_cuts_(setup.integer("maxsplit")) {}

  void run(const RunContext& c) const {
    std::vector<std::vector<std::string_view>> rows;
    int64_t width = 0;
    for (int64_t i = 0; i < c.input(0).count(); ++i) {
      c.out<int64_t>(1)[i] = std::ssize(rows.emplace_back(split(c.input(0).text(i))));
      width = std::max(width, std::ssize(rows.back()));
    }
    c.write_strings(0, c.input(0).shape().append(width), [&](int64_t at) {
      const auto& row = rows[at / width];
      return at % width < std::ssize(row) ? row[at % width] : std::string_view();
    });
  }

 private:
  std::vector<std::string_view> split(std::string_view rest) const {
    constexpr std::string_view kSpace = " \t\n\v\f\r";
    std::vector<std::string_view> parts;
    for (;;) {
      if (delimiter_.empty())
        rest.remove_prefix(std::min(rest.find_first_not_of(kSpace), rest.size()));
      if (delimiter_.empty() && rest.empty()) return parts;
      const size_t cut = delimiter_.empty() ? rest.find_first_of(kSpace) : rest.find(delimiter_);
      const bool is_last = cut == std::string_view::npos || std::ssize(parts) == most_cuts_;
      parts.push_back(is_last ? rest : rest.substr(0, cut));
      if (is_last) return parts;
      rest.remove_prefix(cut + delimiter_.size());
    }
  }

  std::string_view delimiter_;
  int64_t most_cuts_;
};

class RegexFullMatch {
 public:
  explicit RegexFullMatch(const KernelSetup& setup)
      : pattern_(std::string(setup.text("pattern")), RE2::Quiet) {
    require(pattern_.ok(), "its pattern is malformed: ", pattern_.error());
  }

  void run(const RunContext& c) const {
    for (int64_t i = 0; i < c.input(0).count(); ++i) {
      const std::string_view text = c.input(0).text(i);
      c.out<bool>(0)[i] = RE2::FullMatch({text.data(), text.size()}, pattern_);
    }
  }

 private:
  RE2 pattern_;
};

std::string with_case(std::string_view text, utf8proc_int32_t (*change)(utf8proc_int32_t)) {
  std::string changed;
  while (!text.empty()) {
    utf8proc_int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const utf8proc_uint8_t*>(text.data()),
                                       std::ssize(text), &code);
    require(size > 0, "a string is no valid UTF-8");
    utf8proc_uint8_t bytes[4];
    changed.append(reinterpret_cast<const char*>(bytes),
                   static_cast<size_t>(utf8proc_encode_char(change(code), bytes)));
    text.remove_prefix(static_cast<size_t>(size));
  }
  return changed;
}

class StringNormalizer {
 public:
  explicit StringNormalizer(const KernelSetup& setup)
      : action_(setup.choice("case_change_action", {"NONE", "LOWER", "UPPER"})),
        is_case_sensitive_(setup.flag("is_case_sensitive")) {
    for (const char* word : setup.texts("stopwords")) stopwords_.insert(key_of(word));
  }

  void run(const RunContext& c) const {
    std::vector<std::string> kept;
    for (int64_t i = 0; i < c.input(0).count(); ++i) {
      const std::string_view text = c.input(0).text(i);
      if (stopwords_.contains(key_of(text))) continue;
      kept.push_back(action_ == 0
                         ? std::string(text)
                         : with_case(text, action_ == 1 ? utf8proc_tolower : utf8proc_toupper));
    }
    if (kept.empty()) kept.emplace_back();
    give_strings(c, c.input(0).shape().with(c.input(0).rank() - 1, std::ssize(kept)), kept);
  }

 private:
  std::string key_of(std::string_view text) const {
    return is_case_sensitive_ ? std::string(text) : with_case(text, utf8proc_tolower);
  }

  int action_;
  bool is_case_sensitive_;
  std::set<std::string> stopwords_;
};

Definition& define_on_strings(Registry& r, const char* name, const char* doc) {
  return r.define(name, doc).input("X", "Strings.").no_gradient();
}

}  // namespace

void add_strings(Registry& r) {
  define_on_strings(r, "StringConcat@2", "Each string of X followed by that of Y.")
      .input("Y", "Strings, which broadcast with X.")
      .output("Z", "The joined strings.")
      .attribute("same_shape", 0, "Neither is broadcast.")
      .expand(broadcast_strings)
      .infer([](const InferContext& c) {
        for (const int input : {0, 1}) expect_strings(c, input);
        c.expect_shape(1, c.shape(0));
        c.output_strings(0, c.shape(0));
      });
  r.kernel<join_strings>("StringConcat@2", {kAnyDType});

  define_on_strings(r, "StringSplit@2", "Cuts each string into parts.")
      .output("parts", "On a new last axis, filled up with empty strings.")
      .output("counts", "How many parts each string has, as int64.")
      .attribute("delimiter", "", "By default, runs of white space.")
      .attribute("maxsplit", -1, "The most cuts in a string, from the left; -1 is any number.")
      .infer([](const InferContext& c) {
        expect_strings(c, 0);
        c.output_strings(0, c.shape(0).append(kUnknown));
        c.output(1, DType::int64, c.shape(0));
      });
  r.kernel<StringSplit>("StringSplit@2", {kAnyDType});

  define_on_strings(r, "RegexFullMatch@2",
                    "Whether each whole string matches a regular expression.")
      .output("Y", "Bools.")
      .required("pattern", AttributeType::text, "In RE2's syntax.")
      .infer([](const InferContext& c) {
        expect_strings(c, 0), c.output(0, DType::boolean, c.shape(0));
      });
  r.kernel<RegexFullMatch>("RegexFullMatch@2", {kAnyDType});

  define_on_strings(
      r, "StringNormalizer@2",
      "Drops the stop words from one row of strings, and changes the case of the others.")
      .output("Y", "A shorter row. If all are dropped, it has one empty string.")
      .optional("stopwords", AttributeType::texts, "The strings to drop.")
      .attribute("is_case_sensitive", 0, "A stop word must have the same case.")
      .attribute("case_change_action", "NONE",
                 "NONE, LOWER or UPPER, by Unicode's rules and in any locale.")
      .infer([](const InferContext& c) {
        expect_strings(c, 0);
        const Shape row = c.input(0).rank() == 2 ? Shape{1, kUnknown} : Shape{kUnknown};
        c.expect_shape(0, row);
        c.output_strings(0, row);
      });
  r.kernel<StringNormalizer>("StringNormalizer@2", {kAnyDType});
}

}  // namespace opdock::extras
