#include <map>

#include "opdock/plugin.hpp"

namespace opdock::extras {
namespace {

int64_t column_count(const Node& node) {
  const std::span<const int64_t> columns = node.integers("ngram_indexes");
  require(!columns.empty() && std::ranges::min(columns) >= 0,
          "ngram_indexes should have a column for each n-gram");
  return dim_sum(std::ranges::max(columns), 1);
}

class TfIdfVectorizer {
 public:
  explicit TfIdfVectorizer(const KernelSetup& setup)
      : mode_(setup.choice("mode", {"TF", "IDF", "TFIDF"})),
        shortest_(setup.integer("min_gram_length")),
        longest_(setup.integer("max_gram_length")),
        most_skipped_(setup.integer("max_skip_count")),
        columns_(setup.integers("ngram_indexes")),
        weights_(setup.reals("weights")) {
    std::vector<int64_t> pool;
    if (setup.input(0).holds_strings()) {
      for (const char* word : setup.texts("pool_strings"))
        pool.push_back(words_.emplace(word, std::ssize(words_)).first->second);
    } else {
      std::ranges::copy(setup.integers("pool_int64s"), std::back_inserter(pool));
    }
    const std::span<const int64_t> starts = setup.integers("ngram_counts");
    size_t number = 0;
    for (int64_t n = 1; n <= std::ssize(starts); ++n) {
      const int64_t end = n < std::ssize(starts) ? starts[n] : std::ssize(pool);
      require(starts[n - 1] >= 0 && starts[n - 1] <= end && end <= std::ssize(pool),
              "ngram_counts does not fit the pool");
      for (int64_t at = starts[n - 1]; at + n <= end; at += n)
        grams_[{pool.begin() + at, pool.begin() + at + n}] = number++;
    }
    require(number == columns_.size() && (weights_.empty() || weights_.size() == number),
            "the pool has ", number, " n-grams, and each needs a column and any weight");
    longest_ = std::min(longest_, std::ssize(starts));
  }

  void run(const RunContext& c) const {
    const Tensor x = c.input(0);
    const int64_t length = x.dim(-1);
    const int64_t width = c.output(0).dim(-1);
    std::fill_n(c.out<float>(0), c.output(0).count(), 0.0F);
    std::vector<int64_t> tokens(length);
    for (int64_t row = 0; row * width < c.output(0).count(); ++row) {
      for (int64_t i = 0; i < length; ++i) tokens[i] = token_at(x, row * length + i);
      count_row(tokens, c.out<float>(0) + row * width);
    }
  }

 private:
  int64_t token_at(const Tensor& x, int64_t at) const {
    if (!x.holds_strings()) return x.integer(at);
    const auto found = words_.find(x.text(at));
    return found == words_.end() ? -1 : found->second;
  }

  void count_row(const std::vector<int64_t>& tokens, float* y) const {
    std::vector<int64_t> gram;
    for (int64_t step = 1; step <= std::ssize(tokens) && step - 1 <= most_skipped_; ++step) {
      for (int64_t first = 0; first < std::ssize(tokens); ++first) {
        gram.clear();
        for (int64_t at = first; at < std::ssize(tokens) && std::ssize(gram) < longest_;
             at += step) {
          gram.push_back(tokens[at]);
          // A single token skips nothing, and so counts once.
          if (std::ssize(gram) < std::max<int64_t>(shortest_, step > 1 ? 2 : 1)) continue;
          const auto found = grams_.find(gram);
          if (found == grams_.end()) continue;
          const float weight = mode_ == 0 || weights_.empty() ? 1 : weights_[found->second];
          float& total = y[columns_[found->second]];
          total = mode_ == 1 ? weight : total + weight;
        }
      }
    }
  }

  int mode_;
  int64_t shortest_;
  int64_t longest_;
  int64_t most_skipped_;
  std::span<const int64_t> columns_;
  std::span<const float> weights_;
  std::map<std::string_view, int64_t> words_;
  std::map<std::vector<int64_t>, size_t> grams_;  // their positions in the pool
};

}  // namespace

void add_ngrams(Registry& r) {
  r.define("TfIdfVectorizer@2", "Counts the n-grams of a pool in each row of tokens.")
      .input("X", "A row or a matrix of integers or strings.")
      .output("Y", "float32, with a column for each n-gram.")
      .required("mode", AttributeType::text,
                "TF counts, IDF gives the weight of what occurs, and TFIDF their product.")
      .required("min_gram_length", AttributeType::integer, "The shortest to count.")
      .required("max_gram_length", AttributeType::integer, "The longest.")
      .required("max_skip_count", AttributeType::integer,
                "Up to so many tokens may lie between those of an n-gram.")
      .required("ngram_counts", AttributeType::integers,
                "Where the 1-grams, the 2-grams and so on start in the pool.")
      .required("ngram_indexes", AttributeType::integers, "The column of each n-gram.")
      .optional("pool_int64s", AttributeType::integers, "The tokens of all n-grams.")
      .optional("pool_strings", AttributeType::texts, "The same, for strings.")
      .optional("weights", AttributeType::reals, "Of each n-gram; 1 by default.")
      .infer([](const InferContext& c) {
        require(c.input(0).rank() == 1 || c.input(0).rank() == 2,
                "the tokens should have rank 1 or 2, not the shape ", c.shape(0));
        c.output(0, DType::float32, c.shape(0).with(c.input(0).rank() - 1, column_count(c)));
      })
      .no_gradient();
  r.kernel<TfIdfVectorizer>("TfIdfVectorizer@2", {kAnyDType});
}

}  // namespace opdock::extras
