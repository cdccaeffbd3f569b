// Sums of table rows, as compute/bags.hpp describes them. An item adds up one column of one bag, in
// the order of its entries, so results are repeatable.

kernel void sum_bags(long count, long bags, long height, long width, TENSOR(table), int is_half,
                     TENSOR(offsets), TENSOR(order), TENSOR(rows), TENSOR(weights),
                     TENSOR(sharers), int is_mean, TENSOR(sums)) {
  OPEN(const uchar, table);
  OPEN(const long, offsets);
  OPEN(const long, order);
  OPEN(const long, rows);
  OPEN(const float, weights);
  OPEN(const long, sharers);
  OPEN(float, sums);
  FOR_EACH(i, count) {
    const long bag = i / width % bags;
    const long column = i / width / bags * height * width + i % width;
    const long begin = offsets ? offsets[bag] : bag;
    const long end = offsets ? offsets[bag + 1] : bag + 1;
    LongSum sum = NO_SUM;
    for (long at = begin; at < end; ++at) {
      const long entry = order ? order[at] : at;
      const long row = rows ? rows[entry] : entry;
      if (row < 0 || row >= height) continue;
      float weight = weights ? weights[entry] : 1;
      if (sharers) weight /= max(sharers[row + 1] - sharers[row], 1L);
      add_term(&sum, weight * load_real(table, is_half, column + row * width));
    }
    sums[i] = is_mean && end > begin ? total_of(&sum) / (end - begin) : total_of(&sum);
  }
}
