// Fetches one picture after another, for as long as someone can see them.

import { byId, request, sleep } from "./common.js";

let shown = { camera: null, time: -Infinity };

// How many milliseconds ago this camera's picture was drawn.
export const pictureAge = (camera) => (shown.camera === camera ? performance.now() - shown.time : Infinity);

// Each JPEG holds the raw picture on the left and the stabilized one on the right.
function draw(picture) {
  const [width, height] = [picture.width / 2, picture.height];
  ["raw", "steady"].forEach((id, half) => {
    const canvas = byId(id);
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    canvas.getContext("2d").drawImage(picture, -half * width, 0);
  });
  byId("pictures").style.setProperty("--shape", width / height);
  byId("pictures").classList.toggle("tall", height > width);
}

// `wanted` gives the name of the camera to show, or nothing for a rest.
export async function runPreview(wanted, onPicture) {
  for (;;) {
    const camera = wanted();
    if (!camera) {
      await sleep(100);
      continue;
    }
    try {
      const picture = await createImageBitmap(await request(`/${camera}/preview.jpg`, {}, (answer) => answer.blob()));
      if (camera === wanted()) {
        draw(picture);
        shown = { camera, time: performance.now() };
        onPicture();
      }
      picture.close();
    } catch {
      // The picture is covered as it ages, and the status says why.
      await sleep(300);
    }
  }
}
