// Stand-ins for a Jetson's `nvarguscamerasrc` and `nvvidconv`, as a GStreamer plugin. The source gives noise, and is
// as awkward as the real one: it connects to the daemon's socket once in a process's life, fails for good when that
// connection ends, and then hangs when it is stopped.

#include <gst/base/gstbasetransform.h>
#include <gst/base/gstpushsrc.h>
#include <gst/video/video.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define NVMM "video/x-raw(memory:NVMM), format=NV12, width=[16,4096], height=[16,4096], framerate=[1/1,120/1]"
#define PLAIN "video/x-raw, format=NV12, width=[16,4096], height=[16,4096], framerate=[1/1,120/1]"

static void add_pad(gpointer class, GstPadDirection direction, char const* caps) {
    char const* name = direction == GST_PAD_SRC ? "src" : "sink";
    gst_element_class_add_pad_template(class, gst_pad_template_new(name, direction, GST_PAD_ALWAYS, gst_caps_from_string(caps)));
    gst_element_class_set_static_metadata(class, "Stand-in", "Video", "For tests", "evenkeel");
}

typedef struct { GstPushSrc parent; } Camera;
typedef struct { GstPushSrcClass parent; } CameraClass;
G_DEFINE_TYPE(Camera, camera, GST_TYPE_PUSH_SRC)

static gboolean connected(void) {
    static int connection = -1;
    if (connection < 0) {
        struct sockaddr_un address = {AF_UNIX, "/tmp/argus_socket"};
        connection = socket(AF_UNIX, SOCK_STREAM, 0);
        (void)connect(connection, (struct sockaddr*)&address, sizeof address);
    }
    char byte;
    return recv(connection, &byte, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN;
}

static GstFlowReturn create(GstPushSrc* source, GstBuffer** buffer) {
    GstVideoInfo info;
    GstCaps* caps = gst_pad_get_current_caps(GST_BASE_SRC_PAD(source));
    gst_video_info_from_caps(&info, caps);
    gst_caps_unref(caps);
    g_usleep(G_USEC_PER_SEC * info.fps_d / info.fps_n);
    if (!connected()) return GST_FLOW_ERROR;
    guint8* bytes = g_malloc(info.size);
    for (gsize index = 0; index < info.size; index++) bytes[index] = g_random_int();
    *buffer = gst_buffer_new_wrapped(bytes, info.size);
    return GST_FLOW_OK;
}

static gboolean stop(GstBaseSrc* source) {
    while (!connected()) pause();
    return TRUE;
}

static void set_property(GObject* object, guint id, GValue const* value, GParamSpec* spec) {
    g_printerr("stand-in: %s=%s\n", spec->name, g_strdup_value_contents(value));
}

static void camera_class_init(CameraClass* class) {
    GObjectClass* object = G_OBJECT_CLASS(class);
    object->set_property = set_property;
    g_object_class_install_property(object, 1, g_param_spec_int("sensor-id", "", "", 0, 255, 0, G_PARAM_WRITABLE));
    g_object_class_install_property(object, 2, g_param_spec_int("sensor-mode", "", "", -1, 255, -1, G_PARAM_WRITABLE));
    g_object_class_install_property(object, 3, g_param_spec_string("exposuretimerange", "", "", NULL, G_PARAM_WRITABLE));
    GST_PUSH_SRC_CLASS(class)->create = create;
    GST_BASE_SRC_CLASS(class)->stop = stop;
    add_pad(class, GST_PAD_SRC, NVMM);
}

static void camera_init(Camera* camera) {
    gst_base_src_set_live(GST_BASE_SRC(camera), TRUE);
    gst_base_src_set_format(GST_BASE_SRC(camera), GST_FORMAT_TIME);
    gst_base_src_set_do_timestamp(GST_BASE_SRC(camera), TRUE);
}

typedef struct { GstBaseTransform parent; } Converter;
typedef struct { GstBaseTransformClass parent; } ConverterClass;
G_DEFINE_TYPE(Converter, converter, GST_TYPE_BASE_TRANSFORM)

static GstCaps* transform_caps(GstBaseTransform* self, GstPadDirection direction, GstCaps* caps, GstCaps* filter) {
    GstCaps* other = gst_caps_copy(caps);
    for (guint index = 0; index < gst_caps_get_size(other); index++) {
        gst_caps_set_features(other, index, direction == GST_PAD_SRC ? gst_caps_features_new("memory:NVMM", NULL) : NULL);
    }
    return filter ? gst_caps_intersect(other, filter) : other;
}

static GstFlowReturn transform(GstBaseTransform* self, GstBuffer* buffer) { return GST_FLOW_OK; }

static void converter_class_init(ConverterClass* class) {
    GST_BASE_TRANSFORM_CLASS(class)->transform_caps = transform_caps;
    GST_BASE_TRANSFORM_CLASS(class)->transform_ip = transform;
    add_pad(class, GST_PAD_SINK, NVMM);
    add_pad(class, GST_PAD_SRC, PLAIN);
}

static void converter_init(Converter* converter) {}

static gboolean load(GstPlugin* plugin) {
    return gst_element_register(plugin, "nvarguscamerasrc", GST_RANK_NONE, camera_get_type()) &&
           gst_element_register(plugin, "nvvidconv", GST_RANK_NONE, converter_get_type());
}

#define PACKAGE "evenkeel"
GST_PLUGIN_DEFINE(1, 14, argus, "Stand-ins", load, "0", "MIT/X11", PACKAGE, PACKAGE)
