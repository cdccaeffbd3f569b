#include "train/formats/text_reader.hpp"

#include "host/core/text.hpp"

namespace opdock::train {

size_t line_end_size(std::string_view rest, bool is_complete) {
  if (rest == "\r" && !is_complete) return 0;
  return rest.starts_with("\r\n") ? 2 : 1;
}

Record first_line(std::string_view text, bool is_complete, std::string_view& line) {
  // In pieces, so that a file with only one kind of line end is not searched whole for the other.
  constexpr size_t kPiece = 512;
  for (size_t start = 0; start < text.size(); start += kPiece) {
    const std::string_view piece = text.substr(start, kPiece);
    const size_t feed = piece.find('\n');
    const size_t end = std::min(feed, piece.substr(0, feed).find('\r'));
    if (end == std::string_view::npos) continue;
    line = text.substr(0, start + end);
    const size_t ending = line_end_size(text.substr(line.size()), is_complete);
    return {ending == 0 ? 0 : line.size() + ending};
  }
  line = text;
  return {is_complete ? text.size() : 0};
}

void require_short_record(std::string_view text, Record record) {
  if (record.size > 0) text = text.substr(0, record.size);
  if (text.ends_with('\n')) text.remove_suffix(1);
  if (text.ends_with('\r')) text.remove_suffix(1);
  if (std::ssize(text) > kLongestRecord) {
    fail("the record is longer than the limit of ", host::byte_size_text(kLongestRecord));
  }
}

void start_text(Cursor& cursor) {
  constexpr int64_t kInspected = 4096;
  cursor.load(kInspected);
  const std::string_view start = cursor.rest().substr(0, kInspected);
  // After its mark comes a Thrift struct, whose first field is a number.
  require(!start.starts_with("PAR1\x15"),
          "the file is Parquet. From Python, give opdock.train or opdock.predict "
          "pyarrow.parquet.ParquetFile(path).iter_batches(); for the command, convert it to CSV");
  require(!start.starts_with("PK\3\4"), "the file is a zip archive or a workbook: save it as text");
  require(start.find('\0') == std::string_view::npos && !start.starts_with("\xFF\xFE") &&
              !start.starts_with("\xFE\xFF"),
          "the file is binary or UTF-16: save it as UTF-8 text");
  if (start.starts_with(kByteOrderMark)) cursor.skip(kByteOrderMark.size());
}

TextReader::TextReader(Format& format, std::string path, Cursor cursor, int64_t line, Pass pass,
                       NumberParser numbers)
    : EncodingReader(format, pass, std::move(numbers)),
      path_(std::move(path)),
      cursor_(std::move(cursor)) {
  parsing().line = line;
}

std::vector<std::string> TextReader::warnings() const {
  return parsing().omissions.warnings(path_, "on line",
                                      [&](size_t input) { return describe(input); });
}

void TextReader::seek(Place first, Place end) {
  cursor_.seek(first.offset, end.offset);
  parsing().line = first.line;
}

bool TextReader::read(Examples& examples) {
  examples.features.resize(format().inputs.size());
  try {
    while (cursor_.load(1)) {
      // Files that were joined keep their marks.
      if (cursor_.rest().starts_with(kByteOrderMark)) {
        cursor_.skip(kByteOrderMark.size());
        continue;
      }
      const Record record = load_record(cursor_, 0, [&](std::string_view text, bool is_complete) {
        return split(text, is_complete);
      });
      require(cursor_.rest().substr(0, record.size).find('\0') == std::string_view::npos,
              "the line has a zero byte: the file is binary or damaged");
      parsing().numbers.set_line(parsing().line);
      const bool is_example = parse(examples);
      cursor_.skip(record.size);
      parsing().line += record.lines;
      if (is_example) return true;
    }
  } catch (const Error& error) {
    fail(path_, ":", parsing().line, ": ", error.what());
  }
  if (parsing().pass != Pass::apply) {
    host::located([&] { return path_; }, [&] { parsing().numbers.require_certainty(); });
  }
  return false;
}

TextSource::TextSource(std::string path, Pass pass) : path_(std::move(path)) {
  host::located([&] { return path_; },
                [&] {
                  file_ = std::make_unique<DataFile>(
                      path_, pass == Pass::predict ? Access::once : Access::random);
                  start_text(start_.emplace(*file_));
                });
}

Cursor TextSource::cursor_at_first_record() {
  Cursor cursor(*file_);
  if (start_) {
    first_offset_ = start_->offset();
    cursor = std::move(*start_);
    start_.reset();
  } else {
    cursor.seek(first_offset_, INT64_MAX);
  }
  return cursor;
}

}  // namespace opdock::train
