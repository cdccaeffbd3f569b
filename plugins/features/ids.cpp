// The operators that give a list of ids for each row: categories, integers and n-grams.
#include "column.hpp"

namespace opdock::features {
namespace {

// Takes a column through an encoder, whose encode(cell, is_item, ids) appends ids.
template <class Encoder, class Id>
class ListKernel {
 public:
  explicit ListKernel(const KernelSetup& setup) : encoder_(setup), name_(setup.input_name(0)) {}

  void run(const RunContext& c) {
    const Tensor column = c.input(0);
    const bool has_lists = c.has_input(1) && c.input(1).count() > 0;
    const int32_t* sizes = has_lists ? c.in<int32_t>(1) : nullptr;
    encoder_.prepare(c);
    ids_.clear();
    int32_t* lengths = c.output(1).data<int32_t>();
    int64_t next = 0;
    NumberText buffer;
    for_each_row(name_, c.output(1).count(), [&](int64_t row) {
      const bool is_list = has_lists && sizes[row] != -1;
      const int64_t size = is_list ? sizes[row] : 1;
      require(size >= 0 && size <= column.count() - next, "the length ", size, " does not fit the ",
              column.count(), " values");
      const size_t before = ids_.size();
      for (const int64_t end = next + size; next < end; ++next)
        encoder_.encode(cell_of(column, next, buffer), is_list, ids_);
      require(ids_.size() - before <= INT32_MAX, "it has too many ids");
      lengths[row] = static_cast<int32_t>(ids_.size() - before);
    });
    require(next == column.count(), "the lengths of '", name_, "' add up to ", next,
            ", but it has ", column.count(), " values");
    std::ranges::copy(ids_, c.allocate(0, {std::ssize(ids_)}).template data<Id>());
  }

 private:
  Encoder encoder_;
  std::string name_;
  std::vector<Id> ids_;
};

class Categories {
 public:
  explicit Categories(const Node& node)
      : reader_(reader_for(node)),
        buckets_(integer_between(node, "buckets", 0, INT32_MAX)),
        ignores_case_(node.flag("ignore_case")),
        separator_(node.text("separator")) {}

  void prepare(const RunContext& c) {
    if (buckets_ == 0) vocabulary_ = vocabulary_at(c, 2);
  }

  void encode(std::string_view cell, bool is_item, std::vector<int32_t>& ids) {
    const bool is_split = !is_item && !separator_.empty();
    for (const std::string_view item :
         is_split ? reader_.items(cell, separator_) : std::span<const std::string_view>(&cell, 1)) {
      const std::string_view name = reader_.category(item);
      if (name.empty()) continue;
      const int32_t id = buckets_ > 0 ? reader_.hashed(name, ignores_case_, buckets_)
                                      : vocabulary_.find(reader_.key(name, ignores_case_));
      if (id != kAbsent) ids.push_back(id);
    }
  }

 private:
  CellReader reader_;
  int64_t buckets_;
  bool ignores_case_;
  std::string_view separator_;
  NameTableView vocabulary_;
};

class Integers {
 public:
  explicit Integers(const Node& node)
      : reader_(reader_for(node)),
        buckets_(integer_between(node, "buckets", 0, INT64_MAX)),
        rows_(integer_between(node, "rows", 0, INT64_MAX)) {}

  void prepare(const RunContext& /*c*/) const {}

  void encode(std::string_view cell, bool /*is_item*/, std::vector<int64_t>& ids) {
    for (const int64_t given : reader_.ids(cell)) {
      const int64_t id = buckets_ > 0 ? bucket_of(static_cast<uint64_t>(given), buckets_) : given;
      if (rows_ == 0 || (id >= 0 && id < rows_)) ids.push_back(id);
    }
  }

 private:
  CellReader reader_;
  int64_t buckets_;
  int64_t rows_;
};

class Ngrams {
 public:
  explicit Ngrams(const Node& node)
      : reader_(reader_for(node)),
        rule_{integer_between(node, "buckets", 1, INT32_MAX),
              integer_between(node, "word_ngrams", 1, 8),
              integer_between(node, "character_ngrams", 0, 8), node.flag("lower_case")} {}

  void prepare(const RunContext& /*c*/) const {}

  void encode(std::string_view cell, bool /*is_item*/, std::vector<int32_t>& ids) {
    const std::span<const int32_t> found = reader_.ngrams(cell, rule_);
    ids.insert(ids.end(), found.begin(), found.end());
  }

 private:
  CellReader reader_;
  NgramRule rule_;
};

template <DType Ids>
void infer_lists(const InferContext& c) {
  expect_column(c, 0);
  int64_t rows = c.input(0).dim(0);
  if (c.has_input(1)) {
    c.expect_dtype(1, DType::int32);
    c.expect_rank(1, 1);
    if (c.input(1).dim(0) != 0) rows = c.input(1).dim(0);
  }
  c.output(0, Ids, {kUnknown});
  c.output(1, DType::int32, {rows});
}

Definition& define_lists(Registry& r, const char* name, const char* doc, bool takes_lists) {
  Definition& definition =
      define_encoder(r, name, doc)
          .input("column", "Strings, or numbers that count as their text. NaN is empty.");
  if (takes_lists) {
    definition.input("sizes",
                     "As int32, how many of the column's values each row's list has, or -1 for one "
                     "that is a whole cell. If it is empty or left out, all are such cells.",
                     kOptional | kSkippable);
  }
  return definition.output("ids", "Those of all rows, one row after another.")
      .output("lengths", "Each row's number of ids, as int32.");
}

}  // namespace

void add_ids(Registry& r) {
  define_lists(r, "EncodeCategories@2",
               "The int32 ids of categories, from a vocabulary or by hashing. An empty or unknown "
               "category has none.",
               true)
      .with(declare_vocabulary<kOptional>)
      .attribute("buckets", 0, "Hash into this many ids, in place of a vocabulary.")
      .attribute("ignore_case", 1, "Categories are put into lower case first.")
      .attribute("separator", "", "If it is not empty, a cell is a list with this between items.")
      .infer([](const InferContext& c) {
        if (c.integer("buckets") == 0) expect_vocabulary(c, 2);
        infer_lists<DType::int32>(c);
      });
  r.kernel<ListKernel<Categories, int32_t>>("EncodeCategories@2", {kAnyDType}).runs_when_empty();

  define_lists(r, "EncodeIds@2", "The int64 ids that cells list.", true)
      .attribute("buckets", 0, "If it is not 0, ids are taken modulo this, as unsigned numbers.")
      .attribute("rows", 0, "If it is not 0, ids that are negative or not below it are left out.")
      .infer(infer_lists<DType::int64>);
  r.kernel<ListKernel<Integers, int64_t>>("EncodeIds@2", {kAnyDType}).runs_when_empty();

  define_lists(r, "EncodeNgrams@2", "The hashed n-grams of texts, as int32 ids.", false)
      .attribute("buckets", 1'000'000, "The number of ids.")
      .attribute("word_ngrams", 1, "The most words in an n-gram, up to 8.")
      .attribute("character_ngrams", 0, "The characters in an n-gram, up to 8; 0 for none.")
      .attribute("lower_case", 0, "Texts are put into lower case first.")
      .infer(infer_lists<DType::int32>);
  r.kernel<ListKernel<Ngrams, int32_t>>("EncodeNgrams@2", {kAnyDType}).runs_when_empty();
}

}  // namespace opdock::features
