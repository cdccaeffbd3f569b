#include "segment/lengths.hpp"
#include "segment/many_bags.hpp"

#include <bit>

#include "compute/tables.hpp"
#include "rewrites/names.hpp"
#include "segment/search.hpp"
#include "segment/sort_and_scan.hpp"

namespace opdock::cuda {
namespace {

struct TableEntries {
  IndexList indices;
  int64_t rows;
  int64_t row_base;
  const int64_t* offsets;
  int64_t bag_count;
  KeysAndValues pairs;  // null if the indices are only to be checked
};

__global__ void list_entries_kernel(const __grid_constant__ EachTable<TableEntries> tables,
                                    Fault fault) {
  const TableEntries& table = tables.own();
  const CheckedIndices indices(table.indices, 0, table.rows, fault);
  for (const int64_t entry : grid_range(indices.count())) {
    int64_t row = 0;
    if (!indices.read(entry, row)) row = 0;
    if (table.pairs.keys == nullptr) continue;
    table.pairs.keys[entry] = table.row_base + row;
    table.pairs.values[entry] = bag_of(table.offsets, table.bag_count, entry);
  }
}

// Checks the lookups, and lists their entries one table after the other unless `pairs` is null.
EachTable<TableEntries> list_entries(const RunContext& c, std::span<const TableLookup> lookups,
                                     KeysAndValues pairs) {
  std::vector<BagLengths> lengths;
  lengths.reserve(lookups.size());
  for (const TableLookup& lookup : lookups)
    lengths.push_back({index_list(lookup.lengths), lookup.indices.count()});
  find_offsets(c, lengths);
  EachTable<TableEntries> tables{};
  int64_t row_base = 0;
  for (const TableLookup& lookup : lookups) {
    const int64_t entries = lookup.indices.count();
    tables.add({index_list(lookup.indices), lookup.rows, row_base, lengths[tables.count].offsets,
                lookup.lengths.count(), pairs},
               blocks_for(c, entries));
    row_base += lookup.rows;
    if (pairs.keys != nullptr) pairs = {pairs.keys + entries, pairs.values + entries};
  }
  launch(c, list_entries_kernel, tables.grid(), tables,
         Fault(c, bad_index_message("index").c_str()));
  return tables;
}

// Each lookup has a table, its indices and its lengths.
class ManyBags {
 public:
  explicit ManyBags(const KernelSetup& setup) : is_mean_(setup.flag("mean")) {}

  static void infer(const InferContext& c) {
    require(c.input_count() == 3 * c.output_count() && c.output_count() <= kMostTables,
            "it takes three inputs for each of up to ", kMostTables, " outputs");
    for (int i = 0; i < c.output_count(); ++i) {
      c.expect_dtype(3 * i, DType::float32);
      c.expect_least_rank(3 * i, 1);
      for (const int list : {3 * i + 1, 3 * i + 2}) {
        c.expect_integers(list);
        c.expect_rank(list, 1);
      }
      c.output(i, DType::float32, c.shape(3 * i).with(0, c.shape(3 * i + 2)[0]));
    }
  }

  void run(const RunContext& c) const {
    std::vector<TableLookup> lookups;
    std::vector<BagSums> sums;
    for (int i = 0; i < c.output_count(); ++i) {
      lookups.push_back({c.input(3 * i).dim(0), c.input(3 * i + 1), c.input(3 * i + 2)});
      sums.push_back({rows_of(c, c.input(3 * i), index_list(c.input(3 * i + 1))),
                      c.output(i).dim(0), out<float>(c, i)});
    }
    const EachTable<TableEntries> tables = list_entries(c, lookups, {});
    for (size_t i = 0; i < sums.size(); ++i) {
      sums[i].bags.offsets = tables.of[i].offsets;
      sums[i].bags.is_mean = is_mean_;
    }
    sum_bags(c, sums);
  }

 private:
  bool is_mean_;
};

}  // namespace

std::vector<SortedEntries> sort_entries(const RunContext& c, std::span<const TableLookup> lookups) {
  int64_t count = 0;
  uint64_t rows = 0;
  for (const TableLookup& lookup : lookups) {
    count += lookup.indices.count();
    rows += lookup.rows;
  }
  const KeysAndValues pairs{scratch<int64_t>(c, count), scratch<int64_t>(c, count)};
  const EachTable<TableEntries> tables = list_entries(c, lookups, pairs);
  const KeysAndValues sorted = sort_pairs(c, pairs, count, static_cast<int>(std::bit_width(rows)));
  std::vector<SortedEntries> entries;
  int64_t first = 0;
  for (const TableEntries& table : std::span(tables.of, tables.count)) {
    entries.push_back({sorted.keys + first, table.row_base, sorted.values + first, table.offsets});
    first += table.indices.count;
  }
  return entries;
}

void add_many_bags(Registry& r) {
  r.define(kManyBags,
           "SparseLengthsSum or SparseLengthsMean for several tables. A rewrite makes it.")
      .input("inputs", "The table, the indices and the lengths of each lookup in turn.", kVariadic)
      .output("outputs", "The result of each.", kVariadic)
      .attribute("mean", 0, "The lookups take means.")
      .infer(ManyBags::infer)
      .forbid_gradient();
  add_kernel<ManyBags>(r, kManyBags, {kAnyDType}).runs_when_empty().capturable();
}

}  // namespace opdock::cuda
