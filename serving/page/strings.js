// The page's own words, in Vietnamese and in English.

const STRINGS = {
  tagline: ["Hỏi đáp về ảnh biển hiệu", "Ask about a photo of a Vietnamese sign"],
  otherLanguage: ["English", "Tiếng Việt"],
  invitation: [
    "Kéo thả, dán hoặc chụp ảnh một biển hiệu",
    "Drop, paste or take a photo of a sign",
  ],
  choose: ["Chọn ảnh", "Choose a photo"],
  shoot: ["Chụp ảnh", "Take a photo"],
  keep: ["Lưu ảnh mới trên máy chủ", "Keep new photos on the server"],
  photo: ["Ảnh của bạn", "Your photo"],
  noPreview: [
    "Trình duyệt không hiển thị được định dạng này. Đây là chữ đã đọc, ở đúng vị trí trong ảnh.",
    "This browser cannot show the photo's format. Here is its text, where it stands in the photo.",
  ],
  question: ["Câu hỏi", "Question"],
  ask: ["Hỏi", "Ask"],
  reading: ["Đang đọc ảnh…", "Reading the photo…"],
  answering: ["Đang tìm câu trả lời…", "Looking for the answer…"],
  read: ["Chữ đọc được", "Text that was read"],
  noText: ["Không tìm thấy chữ nào trong ảnh.", "No text was found in the photo."],
  noAnswer: ["Ảnh không cho biết điều này.", "The photo does not say."],
  confidence: ["Độ tin cậy", "Confidence"],
  keyNeeded: ["Máy chủ này cần khóa API", "This server needs an API key"],
  useKey: ["Dùng khóa", "Use key"],

  // Faults: the page's own, then the API's error codes.
  noPhoto: ["Hãy chọn một ảnh trước.", "Choose a photo first."],
  noFile: [
    "Hãy lưu ảnh về máy, rồi thả tệp vào đây.",
    "Save the photo first, then drop its file here.",
  ],
  wrongKey: ["Khóa API không đúng.", "That API key is not valid."],
  unreachable: ["Không kết nối được với máy chủ.", "The server cannot be reached."],
  failed: ["Máy chủ không xử lý được yêu cầu.", "The server could not handle the request."],
  overloaded: ["Máy chủ đang bận. Hãy thử lại sau giây lát.", "The server is busy. Try again shortly."],
  bad_image: ["Không đọc được tệp này như một ảnh.", "This file cannot be read as a photo."],
  bad_question: ["Câu hỏi trống hoặc quá dài.", "The question is empty or too long."],
  image_too_large: ["Ảnh quá lớn.", "The photo is too large."],
  body_too_large: ["Tệp quá lớn.", "The file is too large."],
  deadline_exceeded: ["Máy chủ trả lời quá chậm. Hãy thử lại.", "The server took too long. Try again."],
};

export function text(name) {
  const pair = Object.hasOwn(STRINGS, name) ? STRINGS[name] : STRINGS.failed;
  return pair[document.documentElement.lang === "vi" ? 0 : 1];
}
