// Judging results that no case has recorded: by the CPU's default kernel, and by float64.
#pragma once

#include "conformance/trial.hpp"

namespace opdock::conformance {

// What a subject's operators are like.
struct Traits {
  bool is_elementwise = false;
  bool is_random = false;
  bool works_in_tiles = false;  // a value that is not finite may spoil its neighbours' results
  bool has_float64 = false;     // it computes the same in that dtype
};

enum class Inputs {
  rounded,  // results may be as far off as rounding the inputs could move them
  exact,
  with_nan,
  with_infinity
};

class Oracle {
 public:
  // Without a reference, the float64 kernels are those of `lab`.
  Oracle(const Lab& lab, const Lab* reference, const Subject& subject, Traits traits);

  bool exists() const { return plain_ || wide_; }
  bool reference_accepts(const Feeds& feeds) { return plain_ && plain_->try_run(feeds); }
  // What is wrong with the results for these inputs. Nothing if it has no opinion.
  std::string judge(const Feeds& feeds, const Results& actual, Inputs kind);

 private:
  using Numbers = std::vector<std::vector<double>>;  // of each fetch

  Numbers numbers(const std::optional<Results>& results) const;
  Numbers run_best(const Feeds& feeds, bool is_wide);
  Numbers leeway(const Feeds& feeds, const Numbers& best, bool is_wide, Inputs kind);
  std::string compare(const Results& actual, const Numbers& plain, const Numbers& best,
                      const Numbers& leeway, Inputs kind) const;

  host::Allocator& memory_;
  const Subject& subject_;
  Traits traits_;
  std::optional<Trial> plain_;
  std::optional<Trial> wide_;
};

// `sample` and its results show whether there is a float64 form.
Traits traits_of(const Lab& lab, const Lab* reference, const Subject& sample,
                 const Results& results);

}  // namespace opdock::conformance
