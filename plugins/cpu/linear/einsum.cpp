// Einsum, as transposes, sums and batched products.
#include <cctype>

#include "compute/dtypes.hpp"
#include "opdock/plugin.hpp"

namespace opdock::cpu {
namespace {

// A tensor with a letter for each axis. The axes of "..." get the characters from '0' up, which
// sort before the letters.
struct Term {
  const char* blob;
  std::string labels;

  bool has(char label) const { return labels.find(label) != std::string::npos; }
  Shape axes_of(std::string_view wanted) const {
    Shape axes;
    for (const char label : wanted) axes.append(static_cast<int64_t>(labels.find(label)));
    return axes;
  }
};

std::string spell_out(std::string labels, int64_t ellipsis_axes) {
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  require(
      std::ranges::all_of(labels, [](unsigned char letter) { return std::isalpha(letter) != 0; }),
      "a term of the equation holds more than letters and one \"...\"");
  for (int64_t i = 0; dots != std::string::npos && i < ellipsis_axes; ++i)
    labels.insert(dots + i, 1, static_cast<char>('0' + kMaxRank - ellipsis_axes + i));
  return labels;
}

class Contraction {
 public:
  explicit Contraction(const Expansion& e) : e_(e) {
    std::string equation(e.text("equation"));
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    int64_t ellipsis_axes = 0;
    for (size_t at = 0, end = std::min(arrow, equation.size()); at <= end;) {
      const std::string text = equation.substr(at, std::min(equation.find(',', at), end) - at);
      at += text.size() + 1;
      const auto input = static_cast<int>(terms_.size());
      require(input < e.input_count(), "the equation has more terms than there are inputs");
      const int64_t rest = e.input(input).rank() - std::ssize(spell_out(text, 0));
      terms_.push_back({e.in(input), spell_out(text, rest)});
      require(std::ssize(terms_.back().labels) == e.input(input).rank(), "the term '", text,
              "' does not fit the shape ", e.input(input).shape());
      ellipsis_axes = std::max(ellipsis_axes, rest);
    }
    require(std::ssize(terms_) == e.input_count(),
            "the equation has fewer terms than there are inputs");
    result_ = spell_out(
        arrow == std::string::npos ? "..." + single_letters() : equation.substr(arrow + 2),
        ellipsis_axes);
    for (const char label : result_) {
      require(std::ranges::count(result_, label) == 1 && is_in_term(label, 0), "the result's '",
              std::string(1, label), "' is repeated, or in no term");
    }
  }

  const char* emit() {
    for (Term& term : terms_) take_diagonals(term);
    Term so_far = terms_.front();
    for (size_t next = 1; next < terms_.size(); ++next)
      so_far = multiply(so_far, terms_[next], next + 1);
    return arranged(summed(so_far, result_), result_);
  }

 private:
  std::string single_letters() const {
    std::string all;
    for (const Term& term : terms_) all += term.labels;
    std::string single;
    std::ranges::copy_if(all, std::back_inserter(single), [&](char label) {
      return label >= 'A' && std::ranges::count(all, label) == 1;
    });
    std::ranges::sort(single);
    return single;
  }

  bool is_in_term(char label, size_t first) const {
    return std::any_of(terms_.begin() + static_cast<ptrdiff_t>(first), terms_.end(),
                       [&](const Term& term) { return term.has(label); });
  }

  const char* sizes(const Term& term, std::string_view labels) const {
    return labels.empty() ? e_.list({})
                          : e_.compute("Shape", {term.blob}, {{"axes", term.axes_of(labels)}});
  }
  const char* reshaped(const char* blob, const Names& parts) const {
    return e_.compute("Reshape", {blob, e_.emit("Concat", parts, 2, {{"axis", 0}}).front()},
                      {{"allow_zero", 1}});
  }
  const char* arranged(const Term& term, const std::string& order) const {
    return order == term.labels
               ? term.blob
               : e_.compute("Transpose", {term.blob}, {{"axes", term.axes_of(order)}});
  }

  // With the two axes last and flattened, the diagonal is every (n + 1)th element.
  void take_diagonals(Term& term) const {
    for (size_t first = 0; first < term.labels.size();) {
      const char label = term.labels[first];
      const size_t second = term.labels.find(label, first + 1);
      if (second == std::string::npos) {
        ++first;
        continue;
      }
      term.labels[second] = '#';
      const char* size = sizes(term, {&label, 1});
      std::string others = term.labels;
      std::erase_if(others, [&](char other) { return other == '#'; });
      Shape order;
      for (size_t axis = 0; axis < term.labels.size(); ++axis) {
        if (axis != first && axis != second) order.append(static_cast<int64_t>(axis));
      }
      order.append(static_cast<int64_t>(first)).append(static_cast<int64_t>(second));
      const char* turned = e_.compute("Transpose", {term.blob}, {{"axes", order}});
      const char* area = e_.compute("Mul", {size, size});
      const char* flat = reshaped(turned, {e_.compute("Shape", {turned}, {{"end", -2}}), area});
      term = {e_.compute("Slice@2", {flat, e_.list({0}), area, e_.list({-1}),
                                     e_.compute("Add", {size, e_.list({1})})}),
              others.erase(first, 1) + label};
    }
  }

  Term summed(const Term& term, const std::string& kept) const {
    std::string staying;
    std::string leaving;
    for (const char label : term.labels)
      (kept.find(label) == std::string::npos ? leaving : staying) += label;
    if (leaving.empty()) return term;
    return {
        e_.compute("ReduceSum@2", {term.blob, e_.list(term.axes_of(leaving))}, {{"keepdims", 0}}),
        staying};
  }

  Term multiply(Term a, Term b, size_t next) const {
    std::string needed = result_;
    for (size_t later = next; later < terms_.size(); ++later) needed += terms_[later].labels;
    a = summed(a, needed + b.labels);
    b = summed(b, needed + a.labels);
    std::string batch;
    std::string inner;
    std::string rows;
    std::string columns;
    for (const char label : a.labels)
      (!b.has(label) ? rows : (needed.find(label) == std::string::npos ? inner : batch)) += label;
    std::ranges::copy_if(b.labels, std::back_inserter(columns),
                         [&](char label) { return !a.has(label); });
    const auto as_matrices = [&](const Term& term, const std::string& down,
                                 const std::string& across) {
      const auto product = [&](const std::string& labels) {
        return e_.compute("ReduceProd@2", {sizes(term, labels)});
      };
      return reshaped(arranged(term, batch + down + across),
                      {sizes(term, batch), product(down), product(across)});
    };
    const char* product =
        e_.compute("MatMul@2", {as_matrices(a, rows, inner), as_matrices(b, inner, columns)});
    return {reshaped(product, {e_.compute("Shape", {product}, {{"end", -2}}), sizes(a, rows),
                               sizes(b, columns)}),
            batch + rows + columns};
  }

  const Expansion& e_;
  std::vector<Term> terms_;
  std::string result_;
};

}  // namespace

void add_einsum(Registry& r) {
  r.define("Einsum@2", "Sums of products, in Einstein's notation.")
      .input("X", "A tensor for each term, all of one dtype.", kVariadic)
      .output("Y", "With the axes that the equation gives it.")
      .required("equation", AttributeType::text, "As for NumPy's einsum, such as \"bij,bjk->bik\".")
      .expand([](const Expansion& e) {
        const DType dtype = e.input(0).dtype();
        if (!is_short_float(dtype)) return e.output(0, Contraction(e).emit());
        Names inputs = e.inputs();
        for (const char*& blob : inputs) blob = converted(e, blob, DType::float32);
        e.output(0, converted(e, e.emit("Einsum@2", inputs, 1, {}, true).front(), dtype));
      });
}

}  // namespace opdock::cpu
